/* What the end of an HTTP request means. */
#ifndef DRIVERS_HTTP_ANSWER_H
#define DRIVERS_HTTP_ANSWER_H

#include "drivers/http/config.h"

/* The report points into the transfer, and into the current memory context. */
extern Report http_answer_judge(const HttpTransfer *transfer, int status, RequestKind kind,
								const HttpConfig *config);

#endif
