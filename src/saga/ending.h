/* What the end of an attempt means: which event it is, and when to try again. */
#ifndef SAGA_ENDING_H
#define SAGA_ENDING_H

#include "saga/run.h"

#define MAX_DETAIL_SIZE 1000
#define REFUSING_REPLY "the reply was a refusal"

/* The code of a child saga that was abandoned. */
#define CODE_ABANDONED "abandoned"

/* How an attempt ended, as far as its sender can tell. */
typedef struct Ending
{
	EventKind kind;   /* SUCCEEDED, REFUSED, FAILED or UNKNOWN; CANCEL in mail for the whole saga */
	const char *code; /* an HTTP status or SQLSTATE, which the target's lists may judge otherwise */
	const char *detail;
	Jsonb *result; /* NULL for JSON's null */
	bool maybe_acted;
	Duration retry_after;
	RetryPolicy policy;     /* for what the target leaves open */
	const char *error_kind; /* what anyone may see of a detail that can quote data; else NULL */
	bool permanent;         /* another attempt could only end in the same way */
	const char *head;       /* an HTTP answer's status line and headers, if its target reads them */
	const char *excerpt;    /* the beginning of an answer that is no success; or NULL */
} Ending;

extern Ending ending_from_error(const ErrorData *error);
extern Ending ending_judge_conflict(const Ending *ending, Run *run, const AttemptId *attempt);
extern EventKind ending_judge(const Ending *ending, const Target *target);
extern EventKind ending_decision(const Ending *ending);
extern void ending_plan_retry(const Ending *ending, const Run *run, Event *event);

#endif
