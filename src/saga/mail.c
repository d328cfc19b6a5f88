#include "postgres.h"

#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "saga/answer.h"
#include "saga/mail.h"
#include "shared/session.h"
#include "util/catalog.h"
#include "util/compat.h"
#include "util/fault.h"
#include "util/table.h"

enum
{
	MAIL_SAGA_ID,
	MAIL_SENT_AT,
	MAIL_OWNER,
	MAIL_STEP,
	MAIL_OP,
	MAIL_ATTEMPT,
	MAIL_RETRY_AFTER,
	MAIL_BACKOFF,
	MAIL_MAX_BACKOFF,
	MAIL_MAX_ATTEMPTS,
	MAIL_MAYBE_ACTED,
	MAIL_UNRECORDED,
	MAIL_KIND,
	MAIL_CODE,
	MAIL_DETAIL, /* beside an answer, that answer's content type */
	MAIL_RESULT,
	MAIL_ANSWER, /* a result as it was received: the dispatcher leaves the parsing to executors */
	MAIL_COLUMNS,
};

static void
insert_mail(const Mail *mail, Oid owner, const Report *report)
{
	const Ending *ending = &mail->ending;
	TimestampTz now = GetCurrentTimestamp();
	bool answered = report && report->answer && mail->to.op == OP_ACTION;
	NullableDatum columns[MAIL_COLUMNS] = {
		[MAIL_SAGA_ID] = argument(UUIDPGetDatum(&mail->to.saga)),
		[MAIL_SENT_AT] = argument(TimestampTzGetDatum(now)),
		[MAIL_OWNER] = argument(ObjectIdGetDatum(owner)),
		[MAIL_STEP] = argument(Int32GetDatum(mail->to.step)),
		[MAIL_OP] = argument(Int32GetDatum(mail->to.op)),
		[MAIL_ATTEMPT] = argument(Int32GetDatum(mail->to.number)),
		[MAIL_RETRY_AFTER] = argument(Int64GetDatum(ending->retry_after)),
		[MAIL_BACKOFF] = argument(Int64GetDatum(ending->policy.backoff)),
		[MAIL_MAX_BACKOFF] = argument(Int64GetDatum(ending->policy.max_backoff)),
		[MAIL_MAX_ATTEMPTS] = argument(Int32GetDatum(ending->policy.max_attempts)),
		[MAIL_MAYBE_ACTED] = argument(BoolGetDatum(ending->maybe_acted)),
		[MAIL_UNRECORDED] = argument(BoolGetDatum(mail->unrecorded)),
		[MAIL_KIND] = argument_text(event_names[ending->kind]),
		[MAIL_CODE] = argument_text(ending->code),
		[MAIL_DETAIL] = argument_text(answered ? report->answer_type : ending->detail),
		[MAIL_RESULT] = {PointerGetDatum(ending->result), !ending->result},
		[MAIL_ANSWER] = {answered ? PointerGetDatum(cstring_to_text_with_len(
										report->answer, (int) report->answer_size))
								  : 0,
						 !answered},
	};

	table_write_row(catalog()->saga_mail, NULL, columns, MAIL_COLUMNS);
	session_announce_at_commit(owner, QUEUE_MAIL, now);
}

void
mail_send(const Mail *mail, Oid owner)
{
	insert_mail(mail, owner, NULL);
}

static EventKind
judge_report(const Report *report)
{
	if (report->outcome == OUTCOME_DELIVERED)
		return EVENT_SUCCEEDED;
	return report->refuses_step ? EVENT_REFUSED : report->no_effect ? EVENT_FAILED : EVENT_UNKNOWN;
}

void
mail_answer(const Answer *answer)
{
	const Report *report = &answer->report;
	Oid owner = run_owner(&answer->attempt.saga);
	bool succeeded = report->outcome == OUTCOME_DELIVERED;
	Mail mail = {answer->attempt,
				 {judge_report(report), .code = succeeded || !report->code[0] ? NULL : report->code,
				  .detail = succeeded ? NULL : report->error, .maybe_acted = report->maybe_acted,
				  .retry_after = report->retry_after, .policy = answer->policy}};

	if (OidIsValid(owner))
		insert_mail(&mail, owner, report);
	FAULT_POINT("answer_mailed");
}

/* The attempt counts, or a step that ends its process would be run for ever. */
void
mail_crash(const AttemptId *attempt, Oid owner)
{
	mail_send(&(Mail){*attempt, {EVENT_FAILED, .detail = "the executor was terminated"}, true},
			  owner);
}

static Mail
read_mail(TupleTableSlot *row)
{
	slot_getallattrs(row);

	const Datum *values = row->tts_values;
	const bool *nulls = row->tts_isnull;
	Mail mail = {
		{*DatumGetUUIDP(values[MAIL_SAGA_ID]), DatumGetInt32(values[MAIL_STEP]),
		 DatumGetInt32(values[MAIL_OP]), DatumGetInt32(values[MAIL_ATTEMPT])},
		{
			.kind = options_choose("kind", TextDatumGetCString(values[MAIL_KIND]), event_names),
			.code = nulls[MAIL_CODE] ? NULL : TextDatumGetCString(values[MAIL_CODE]),
			.detail = nulls[MAIL_DETAIL] ? NULL : TextDatumGetCString(values[MAIL_DETAIL]),
			.result = nulls[MAIL_RESULT] ? NULL : DatumGetJsonbPCopy(values[MAIL_RESULT]),
			.maybe_acted = DatumGetBool(values[MAIL_MAYBE_ACTED]),
			.retry_after = DatumGetInt64(values[MAIL_RETRY_AFTER]),
			.policy = {DatumGetInt32(values[MAIL_MAX_ATTEMPTS]),
					   DatumGetInt64(values[MAIL_BACKOFF]),
					   DatumGetInt64(values[MAIL_MAX_BACKOFF])},
		},
		DatumGetBool(values[MAIL_UNRECORDED]),
	};

	if (!nulls[MAIL_ANSWER])
	{
		bytea *answer = DatumGetByteaPP(values[MAIL_ANSWER]);
		const char *content_type = mail.ending.detail;

		mail.ending.detail = NULL;
		answer_read(&mail.ending, VARDATA_ANY(answer), VARSIZE_ANY_EXHDR(answer), content_type);
	}
	return mail;
}

/* Removes a saga's mail and returns it as a list of Mail, oldest first.  Needs the saga's lock. */
List *
mail_take(const pg_uuid_t *saga)
{
	ScanKeyData key = key_equal(1, F_UUID_EQ, UUIDPGetDatum(saga));
	IndexReader reader;
	List *taken = NIL;

	index_reader_open(&reader, catalog()->saga_mail, catalog()->saga_mail_saga_index, SnapshotSelf,
					  1);
	index_rescan(reader.scan, &key, 1, NULL, 0);
	while (index_reader_next(&reader, ForwardScanDirection))
	{
		Mail *mail = palloc(sizeof(Mail));

		*mail = read_mail(reader.row);
		taken = lappend(taken, mail);
		table_delete_row(catalog()->saga_mail, &reader.row->tts_tid);
	}
	index_reader_close(&reader);
	return taken;
}
