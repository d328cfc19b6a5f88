/* A message as a CloudEvent, version 1.0. */
#ifndef DRIVERS_HTTP_CLOUDEVENTS_H
#define DRIVERS_HTTP_CLOUDEVENTS_H

#include "log/message.h"

extern void cloudevents_write(const Message *message, const char *source, StringInfo out);

/* For the binary mode: a list of Header. */
extern List *cloudevents_headers(const Message *message, const char *source);

#endif
