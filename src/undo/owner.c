#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "undo/owner.h"

FormerRights
owner_assume(Relation table)
{
	FormerRights former = {.settings_level = NewGUCNestLevel()};

	GetUserIdAndSecContext(&former.user, &former.restrictions);
	SetUserIdAndSecContext(table->rd_rel->relowner,
						   former.restrictions | SECURITY_RESTRICTED_OPERATION);
	return former;
}

void
owner_restore(FormerRights former)
{
	Assert(InSecurityRestrictedOperation());
	AtEOXact_GUC(false, former.settings_level);
	SetUserIdAndSecContext(former.user, former.restrictions);
}

static Datum
fire_as_owner(PG_FUNCTION_ARGS)
{
	FormerRights former = owner_assume(((TriggerData *) fcinfo->context)->tg_relation);

	fcinfo->flinfo = fcinfo->flinfo->fn_extra;

	Datum result = FunctionCallInvoke(fcinfo);

	owner_restore(former);
	return result;
}

/* The executor looks a trigger's function up only if that has not been done. */
void
owner_confine_trigger(ResultRelInfo *target, int number)
{
	Trigger *trigger = &target->ri_TrigDesc->triggers[number];
	FmgrInfo *stand_in = &target->ri_TrigFunctions[number];
	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	fmgr_info(trigger->tgfoid, function);
	*stand_in = *function;
	stand_in->fn_addr = fire_as_owner;
	stand_in->fn_extra = function;
	trigger->tgdeferrable = trigger->tginitdeferred = false;
}
