#include "postgres.h"

#include "drivers/http/answer.h"

static Outcome
judge_status(int status, Duration retry_after)
{
	if (status >= 200 && status <= 299)
		return OUTCOME_DELIVERED;
	switch (status)
	{
		case 400:
		case 409:
		case 413:
		case 415:
		case 422:
			return OUTCOME_REFUSED;
		case 410:
			return OUTCOME_GONE;
		case 429:
		case 503:
			return retry_after > 0 ? OUTCOME_THROTTLED : OUTCOME_UNAVAILABLE;
		case 502:
		case 504:
			return OUTCOME_UNAVAILABLE;
		default:
			return OUTCOME_FAILED;
	}
}

/*
 * Whether this status turns a request away before any work.  All others can follow finished work:
 * a proxy makes up 5xx, 408 and 499 when it loses its backend, a form's handler redirects with 302
 * or 303 when it is done, and a framework finds only then that it must answer 406.
 */
static bool
precedes_work(int status)
{
	static const int statuses[] = {301, 307, 308, 400, 401, 402, 403, 404, 405, 407,
								   409, 410, 411, 412, 413, 414, 415, 417, 421, 422,
								   423, 425, 426, 428, 429, 431, 451, 501, 505};

	for (size_t i = 0; i < lengthof(statuses); i++)
		if (statuses[i] == status)
			return true;
	return false;
}

static Report
judge_answer(const HttpTransfer *transfer, int status)
{
	curl_off_t seconds = 0;

	curl_easy_getinfo(transfer->handle, CURLINFO_RETRY_AFTER, &seconds);

	Duration retry_after = SECONDS(Min(Max(seconds, 0), PG_INT32_MAX));

	/* Whether 409 refuses a step depends on earlier attempts: see ending_judge_conflict(). */
	Report report = {judge_status(status, retry_after),
					 .retry_after = retry_after,
					 .no_effect = precedes_work(status),
					 .refuses_step = status == 400 || status == 402 || status == 422,
					 .answer = transfer->answer,
					 .answer_size = transfer->answer_length};

	if (transfer->keeps_answer)
		curl_easy_getinfo(transfer->handle, CURLINFO_CONTENT_TYPE, &report.answer_type);
	if (report.outcome == OUTCOME_DELIVERED)
		return report;
	snprintf(report.code, sizeof(report.code), "%d", status);
	report.error =
		psprintf("HTTP %d%s", status, status / 100 == 3 ? " (redirects are not followed)" : "");
	return report;
}

static Report
judge_failure(const HttpTransfer *transfer)
{
	bool never_left = transfer->times_sent == 0 || transfer->could_not_connect;

	return (Report){never_left ? OUTCOME_UNREACHABLE : OUTCOME_FAILED, transfer->error,
					.no_effect = transfer->times_sent == 0};
}

/* A catch-all page answers 200 too, and to take that for a yes would lose the message. */
static Report
judge_question(const HttpTransfer *transfer, Report report, int status)
{
	const char *received = http_transfer_member(transfer, "received");
	bool answered = report.outcome == OUTCOME_DELIVERED && received;

	if (answered && pg_strcasecmp(received, "true") == 0)
		return report;
	if (status == 404 || (answered && pg_strcasecmp(received, "false") == 0))
		return (Report){OUTCOME_RECALLED};
	return (Report){OUTCOME_FAILED,
					psprintf("could not verify: %s",
							 report.error
								 ? report.error
								 : "the answer has no \"received\" that is true or false")};
}

Report
http_answer_judge(const HttpTransfer *transfer, int status, RequestKind kind,
				  const HttpConfig *config)
{
	Report report = status != 0 ? judge_answer(transfer, status) : judge_failure(transfer);

	report.maybe_acted = transfer->times_sent > 1;

	/* Another host's outage is not the sink's, and must not stop messages that are in no doubt. */
	bool sink_is_down = report.outcome == OUTCOME_UNREACHABLE && config->asks_own_host;

	return kind == REQUEST_QUESTION && !sink_is_down ? judge_question(transfer, report, status)
													 : report;
}
