/* What the end of an HTTP request means. */
#ifndef DRIVERS_HTTP_ANSWER_H
#define DRIVERS_HTTP_ANSWER_H

#include "drivers/driver.h"
#include "drivers/http/transfer.h"

/* The report points into the transfer, and into the current memory context. */
extern Report http_answer_judge(const HttpTransfer *transfer, int status);

/* The text of a member of a JSON answer, or NULL.  The answer may be NULL or malformed. */
extern char *http_answer_member(const char *answer, size_t size, const char *key);

#endif
