#include "postgres.h"

#include "utils/memutils.h"

#include "delivery/assign.h"
#include "delivery/channel.h"
#include "delivery/progress.h"
#include "shared/registry.h"
#include "util/fault.h"

static List *locked_sinks; /* ids of those that could not be assigned just now */

/* Requests the sinks that a change in the followers, or the end of a lock, concerns.  True if any.
 */
bool
assign_review(void)
{
	static Statement request_misassigned = {
		"SELECT saga_outbox.request(id) FROM saga_outbox.sink_definitions"
		" WHERE saga_outbox.is_misassigned(id, $1)",
		{INT4OID}};
	static Followers reviewed;
	Followers followers = registry_followers();
	bool any = false;
	ListCell *cell;

	if (followers.size != reviewed.size || followers.running != reviewed.running)
		any =
			query_run(&request_misassigned, ARGUMENTS(argument(Int32GetDatum(followers.size)))) > 0;
	reviewed = followers;

	foreach(cell, locked_sinks)
		if (sink_try_lock(lfirst_int(cell)))
		{
			sink_request(lfirst_int(cell));
			locked_sinks = foreach_delete_current(locked_sinks, cell);
			any = true;
		}
	return any;
}

bool
assign_awaits_lock(void)
{
	return locked_sinks != NIL;
}

void
assign_sink(int32 id)
{
	static Statement query = {"SELECT saga_outbox.assign_shares($1, $2, $3)",
							  {INT4OID, INT4OID, INT4OID}};
	Followers followers = registry_followers();

	Assert(registry_is_leader() && !sink_find(id));
	if (sink_try_lock(id))
	{
		query_run(&query,
				  ARGUMENTS(argument(Int32GetDatum(id)), argument(Int32GetDatum(followers.size)),
							argument(Int32GetDatum((int32) followers.running))));
		FAULT_POINT("sink_assigned");
		return;
	}

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	locked_sinks = list_append_unique_int(locked_sinks, id);
	MemoryContextSwitchTo(caller);
}

bool
assign_can_release(const Sink *sink)
{
	return sink->leaving && !sink->locked && channel_is_quiet(sink);
}

/* The caller saves the progress in this transaction first, and forgets the sink afterwards. */
void
assign_release(Sink *sink)
{
	static Statement query = {
		"UPDATE saga_outbox.progress SET released = true WHERE sink_id = $1 AND dispatcher = $2",
		{INT4OID, INT4OID}};

	Assert(assign_can_release(sink) && sink_lock_is_held(sink->id));
	query_run(&query, ARGUMENTS(argument(Int32GetDatum(sink->id)),
								argument(Int32GetDatum(registry_own_number()))));
	FAULT_POINT("share_released %s", sink->name);
	registry_note_handover();
	sink_request(sink->id);
	progress_leave_mark(sink);
}
