#include "postgres.h"

#include "saga/arguments.h"
#include "saga/coordinator.h"
#include "saga/mailbox.h"
#include "saga/upgrade.h"

/* A signal is known by its own name, and a reply by its step and op. */
static bool
takes_same_mail(const Step *old, Op old_op, const Step *new, Op op)
{
	const Target *was = &old->targets[old_op];
	const Target *is = &new->targets[op];

	if (was->kind == TARGET_SIGNAL)
		return is->kind == TARGET_SIGNAL && pg_strcasecmp(was->name, is->name) == 0;
	return is->await_reply && op == old_op && strcmp(old->name, new->name) == 0;
}

/* False if no step awaits it any more. */
static bool
readdress(const Run *run, Mail *mail)
{
	const Definition *old = definitions_get(mail->definition_id);

	if (!mail_is_readable(mail, old))
		return false;
	for (int step = 0; step < run->definition->step_count; step++)
		for (Op op = 0; op < OP_COUNT; op++)
			if (takes_same_mail(&old->steps[mail->to.step], mail->to.op,
								&run->definition->steps[step], op))
			{
				mail->to.step = step;
				mail->to.op = op;
				mail->definition_id = run->definition->id;
				return true;
			}
	return false;
}

void
upgrade_forward_mail(Run *run, const Mail *mail)
{
	Mail forwarded = *mail;

	if (readdress(run, &forwarded))
		coordinator_deliver(run, &forwarded);
	else
		run_log(run, NO_STEP, 0, 0, "mail_dropped", "no step awaits it since the upgrade");
}

/* Returns a list of Mail. */
static List *
take_early_replies(Run *run)
{
	List *replies = NIL;

	for (int step = 0; step < run->definition->step_count; step++)
		for (Op op = 0; op < OP_COUNT; op++)
		{
			Mail mail = {{run->id, step, op, ANY_ATTEMPT}, .definition_id = run->definition->id};

			if (mailbox_take_early_reply(run, &mail.to, &mail.ending))
				replies = lappend(replies, memcpy(palloc(sizeof(Mail)), &mail, sizeof(Mail)));
		}
	return replies;
}

/* An executor of the old owner may be about to take the saga, and must not run the new functions.
 */
static void
check_upgrade(const Run *run, StoredDefinition latest)
{
	int step;
	const char *objection =
		machine_objection_to_upgrade(run->definition, latest.definition, &run->progression, &step);

	if (objection)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("saga %s cannot be upgraded, because it has begun step \"%s\"",
					   uuid_text(&run->id), run->definition->steps[step].name),
				errdetail("In the newest definition %s.", objection),
				errhint("Define a version that keeps the steps that the saga has begun."));
	if (latest.owner != run->owner)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("saga %s cannot be upgraded to another role's definition", uuid_text(&run->id)),
			errhint("Call saga_define() as the owner that saga_outbox.sagas shows."));
}

void
upgrade_run(Run *run)
{
	StoredDefinition latest = definitions_latest(run->definition->name);
	const Definition *to = latest.definition;
	ListCell *cell;

	if (to->id == run->definition->id)
		return;
	check_upgrade(run, latest);

	List *replies = take_early_replies(run);

	machine_carry_over(run->definition, to, &run->progression,
					   palloc(to->step_count * sizeof(StepState)));
	run->definition = to;
	coordinator_intervene(run, EVENT_UPGRADE, NULL, NULL);
	Assert(machine_is_consistent(to, &run->progression));
	foreach(cell, replies)
		coordinator_deliver(run, lfirst(cell));
}
