#include "postgres.h"

#include "saga/family.h"
#include "saga/mailbox.h"
#include "util/ids.h"

void
family_cancel_child(const Run *run, int step, const char *reason)
{
	const pg_uuid_t *child = mailbox_child(run, step);
	Oid owner = run_owner(child);

	if (OidIsValid(owner))
		mail_send(&(Mail){{*child}, {EVENT_CANCEL, .detail = reason}}, owner);
}

void
family_cancel_children(const Run *run)
{
	for (int i = 0; i < run->definition->step_count; i++)
	{
		const StepState *step = &run->progression.steps[i];

		if (step->outstanding && step_is_at(step, OP_ACTION) &&
			run->definition->steps[i].targets[OP_ACTION].kind == TARGET_SAGA)
			family_cancel_child(run, i, "its parent is being compensated");
	}
}

void
family_tell_parent(const Run *run)
{
	Oid owner = run_owner(&run->parent.saga);
	Mail mail = {run->parent, {EVENT_SUCCEEDED}};

	if (run->progression.state == SAGA_COMPLETED)
		mail.ending.result = DatumGetJsonbP(run->results);
	else
	{
		bool abandoned = run->progression.state == SAGA_ABANDONED;
		char *kind = psprintf("child saga %s was %s", uuid_text(&run->id),
							  saga_state_names[run->progression.state]);

		mail.ending = (Ending){EVENT_REFUSED, .detail = psprintf("%s: %s", kind, run->error),
							   .error_kind = kind, .code = abandoned ? CODE_ABANDONED : NULL,
							   .maybe_acted = abandoned};
	}
	if (OidIsValid(owner))
		mail_send(&mail, owner);
}

/* For a parent that may have lost the word that its child has ended. */
void
family_ask_child_again(const Run *run, int step)
{
	const Run *child = run_find_latest(mailbox_child(run, step));

	if (child && saga_has_ended(child->progression.state))
		family_tell_parent(child);
}
