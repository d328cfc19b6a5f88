/* Speaks to participants that were written for DTM (https://en.dtm.pub), over HTTP. */
#ifndef DRIVERS_HTTP_DTM_H
#define DRIVERS_HTTP_DTM_H

#include "drivers/http/body.h"

extern const char *dtm_url(const char *url, const Request *request);
extern HttpBody dtm_body(const Request *call, MemoryContext context);

/* Takes what the answer would mean without DTM. */
extern Report dtm_judge(const Request *request, Report plain, int status);

#endif
