#include "postgres.h"

#include "mb/pg_wchar.h"

#include "drivers/http/answer.h"
#include "util/json.h"
#include "util/json_repair.h"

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
					 .answer_size = transfer->answer_length,
					 .answer_head = transfer->head};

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

Report
http_answer_judge(const HttpTransfer *transfer, int status)
{
	Report report = status != 0 ? judge_answer(transfer, status) : judge_failure(transfer);

	report.maybe_acted = transfer->times_sent > 1;
	return report;
}

char *
http_answer_member(const char *answer, size_t size, const char *key)
{
	if (!answer)
		return NULL;

	RepairedJson json = json_repair(answer, size, PG_UTF8);

	return json_text_member(json.utf8, json.size, key, true);
}
