/* The queues' ranges, and the looks that consume them. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "shared/memory.h"
#include "shared/registry.h"
#include "shared/scheduler_entries.h"

#define TRANCHE "saga_outbox_scheduler"

/* Whoever holds a saga's lock tells nobody when it lets go. */
#define LOCKED_RETRY MILLISECONDS(10)
#define UNCOMMITTED_RETRY SECONDS(1)

Scheduler *scheduler;
static dsm_segment *segment;
static Reader *own;

static void
map(int reader)
{
	dsm_pin_mapping(segment);
	scheduler = dsm_segment_address(segment);
	own = &scheduler->readers[reader];
}

dsm_handle
scheduler_handle(void)
{
	if (!segment)
	{
		int readers = max_worker_processes + 1;

		segment = dsm_create(offsetof(Scheduler, readers) + readers * sizeof(Reader), 0);
		map(readers - 1);
		memset(scheduler, 0, offsetof(Scheduler, queues));
		LWLockInitialize(&scheduler->lock, shared_memory_tranche(TRANCHE));
		scheduler->leader_pid = MyProcPid;
		scheduler->lost_at = NEVER;
		for (int i = 0; i < readers; i++)
			scheduler->readers[i] = (Reader){.claimed = NEVER};
	}
	return dsm_segment_handle(segment);
}

/* False if the dispatcher has gone. */
bool
scheduler_attach(dsm_handle handle, int slot)
{
	segment = dsm_attach(handle);
	if (!segment)
		return false;
	map(slot);
	(void) shared_memory_tranche(TRANCHE);
	return true;
}

Queue *
scheduler_find(WorkQueue id)
{
	Assert(LWLockHeldByMe(&scheduler->lock));
	for (int i = 0; i < scheduler->queue_count; i++)
		if (queues_equal(scheduler->queues[i].id, id))
			return &scheduler->queues[i];
	return NULL;
}

Instant
queue_due_at(const Queue *queue, Now now)
{
	int64 first = time_ranges_first(&queue->ranges);

	if (first == NEVER || queue->id.kind == QUEUE_JOBS)
		return first;
	if (queue->id.kind == QUEUE_MAIL || first <= now.wall)
		return now.steady;
	return now.steady + Min(first - now.wall, NEVER / 2);
}

/* Counts what has been postponed too.  NEVER means that the queue is empty. */
Instant
queue_wanted_at(const Queue *queue, Now now)
{
	return Min(queue_due_at(queue, now), Min(queue->locked.until, queue->uncommitted.until));
}

/* Takes the entry of the queue that is needed last, if there is no other. */
static Queue *
make_queue(WorkQueue id, Now now)
{
	Queue *queue = NULL;

	if (scheduler->queue_count < MAX_QUEUES)
		queue = &scheduler->queues[scheduler->queue_count++];
	else
	{
		for (Queue *each = scheduler->queues; each < scheduler_end(); each++)
			if (each->running == 0 &&
				(!queue || queue_wanted_at(each, now) > queue_wanted_at(queue, now)))
				queue = each;
		Assert(queue);
		scheduler->lost_at = Min(scheduler->lost_at, queue_wanted_at(queue, now));
	}
	*queue = (Queue){id, .locked.until = NEVER, .uncommitted.until = NEVER};
	return queue;
}

static Queue *
queue_for(WorkQueue id, Now now)
{
	Queue *queue = scheduler_find(id);

	return queue ? queue : make_queue(id, now);
}

/* A look that is under way may have gone past these times already, and must not remove them. */
static void
add_range(Queue *queue, TimeRange range)
{
	time_ranges_add(&queue->ranges, range);
	for (Reader *reader = scheduler->readers; reader <= scheduler->readers + max_worker_processes;
		 reader++)
		if (queues_equal(reader->queue, queue->id))
			reader->added_from = Min(reader->added_from, range.first);
}

static void
resume_if_due(Queue *queue, Postponed *postponed, Now now)
{
	if (postponed->until > now.steady)
		return;
	for (int i = 0; i < postponed->ranges.count; i++)
		add_range(queue, postponed->ranges.ranges[i]);
	postponed->ranges.count = 0;
	postponed->until = NEVER;
}

Now
scheduler_lock(void)
{
	Announcement news[MAX_ANNOUNCEMENTS];
	bool overflowed;

	(void) scheduler_handle();
	LWLockAcquire(&scheduler->lock, LW_EXCLUSIVE);

	int count = registry_take_announcements(scheduler->leader_pid, news, &overflowed);
	Now now = {clock_now(), GetCurrentTimestamp()};

	for (int i = 0; i < count; i++)
		add_range(queue_for(news[i].queue, now), news[i].range);
	if (overflowed)
		scheduler->lost_at = 0;
	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
	{
		resume_if_due(queue, &queue->locked, now);
		resume_if_due(queue, &queue->uncommitted, now);
	}
	return now;
}

void
scheduler_unlock(void)
{
	LWLockRelease(&scheduler->lock);
}

void
scheduler_add(WorkQueue id, TimeRange range)
{
	Now now = scheduler_lock();

	add_range(queue_for(id, now), range);
	scheduler_unlock();
}

static bool
is_claimed(WorkQueue id, int64 time)
{
	for (int slot = 0; slot < max_worker_processes; slot++)
		if (scheduler->readers[slot].claimed == time &&
			queues_equal(scheduler->readers[slot].queue, id))
			return true;
	return false;
}

bool
scheduler_knows_of(WorkQueue id, int64 time)
{
	(void) scheduler_lock();

	const Queue *queue = scheduler_find(id);
	bool known =
		is_claimed(id, time) || (queue && (time_ranges_contain(&queue->ranges, time) ||
										   time_ranges_contain(&queue->locked.ranges, time) ||
										   time_ranges_contain(&queue->uncommitted.ranges, time)));

	scheduler_unlock();
	return known;
}

/* True, once, if work may be due that the scheduler has had no room for. */
bool
scheduler_take_loss(void)
{
	Now now = scheduler_lock();
	bool lost = scheduler->lost_at <= now.steady;

	if (lost)
		scheduler->lost_at = NEVER;
	scheduler_unlock();
	return lost;
}

Instant
scheduler_loss_at(void)
{
	(void) scheduler_lock();

	Instant at = scheduler->lost_at;

	scheduler_unlock();
	return at;
}

/* No saga or mail that the scheduler knows of is queued under an earlier time. */
TimestampTz
scheduler_earliest_entry(void)
{
	TimestampTz earliest = NEVER;

	(void) scheduler_lock();
	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
		if (queue->id.kind != QUEUE_JOBS)
			earliest = Min(Min(earliest, time_ranges_first(&queue->ranges)),
						   Min(time_ranges_first(&queue->locked.ranges),
							   time_ranges_first(&queue->uncommitted.ranges)));
	for (int slot = 0; slot < max_worker_processes; slot++)
		if (scheduler->readers[slot].queue.kind != QUEUE_JOBS)
			earliest = Min(earliest, scheduler->readers[slot].claimed);
	scheduler_unlock();
	return earliest;
}

static void
begin_look(const Queue *queue, Look *look, Now now)
{
	Assert(!own->has_place && own->claimed == NEVER);
	own->queue = look->queue = queue->id;
	own->began_at = now.steady;
	own->added_from = look->next = look->claimed = NEVER;
	look->range = queue->ranges.ranges[0];
	look->locked.count = look->uncommitted.count = 0;
}

/* Begins a look that takes no place and claims nothing; false if the queue is not due. */
bool
scheduler_look_at(WorkQueue id, Look *look)
{
	Now now = scheduler_lock();
	const Queue *queue = scheduler_find(id);
	bool due = queue && queue_due_at(queue, now) <= now.steady;

	if (due)
		begin_look(queue, look, now);
	scheduler_unlock();
	return due;
}

static bool
goes_before(const Queue *a, const Queue *b)
{
	return a->running != b->running ? a->running < b->running : a->served_at < b->served_at;
}

/* Of the role's queues of users' functions, or else of its others; false if none can be served. */
bool
scheduler_pick(Oid role, bool functions, Look *look)
{
	Now now = scheduler_lock();
	Queue *best = NULL;

	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
		if (queue->id.role == role && queue_runs_functions(queue->id) == functions &&
			queue_due_at(queue, now) <= now.steady && (!best || goes_before(queue, best)) &&
			queue_is_admitted(queue, scheduler->executors))
			best = queue;
	if (best)
	{
		begin_look(best, look, now);
		best->served_at = now.steady;
		best->reviews_unserved = 0;
		best->running += own->has_place = functions;
		if (functions && scheduler->next_in_line == role)
			scheduler->next_in_line = InvalidOid;
	}
	scheduler_unlock();
	return best != NULL;
}

static void
postpone(Postponed *postponed, TimeRange range, Instant until)
{
	time_ranges_add(&postponed->ranges, range);
	postponed->until = Min(postponed->until, until);
}

void
scheduler_advance(const Look *look)
{
	Now now = scheduler_lock();
	Queue *queue = queue_for(look->queue, now);
	int64 next = Min(look->next, own->added_from);

	if (next > look->range.first)
		time_ranges_remove(&queue->ranges,
						   (TimeRange){look->range.first, next > look->range.last || next == NEVER
															  ? look->range.last
															  : next - 1});
	for (int i = 0; i < look->locked.count; i++)
	{
		TimeRange range = look->locked.ranges[i];

		if (range.first != range.last || !is_claimed(queue->id, range.first))
			postpone(&queue->locked, range, now.steady + LOCKED_RETRY);
	}
	for (int i = 0; i < look->uncommitted.count; i++)
		postpone(&queue->uncommitted, look->uncommitted.ranges[i], now.steady + UNCOMMITTED_RETRY);
	own->claimed = look->claimed;
	scheduler_unlock();
}

static void
release(Reader *reader, Pace pace, bool still_queued)
{
	Now now = scheduler_lock();

	if (still_queued && reader->claimed != NEVER)
		add_range(queue_for(reader->queue, now), (TimeRange){reader->claimed, reader->claimed});
	if (reader->has_place)
	{
		Queue *queue = scheduler_find(reader->queue);

		queue->running--;
		if (reader->claimed != NEVER)
			queue->pace = pace;
	}
	reader->claimed = NEVER;
	reader->has_place = reader->may_wait_long = false;
	scheduler_unlock();
}

/* "still_queued" says that the claimed entry has kept its place in the queue. */
void
scheduler_release(Pace pace, bool still_queued)
{
	release(own, pace, still_queued);
}

/* For an executor that has ended, in whatever way. */
void
scheduler_forget_reader(int slot)
{
	(void) scheduler_handle();
	release(&scheduler->readers[slot], PACE_UNKNOWN, true);
}

/* When an idle executor should look again.  The leader wakes it when a place comes free. */
Instant
scheduler_next_at(Oid role)
{
	Now now = scheduler_lock();
	Instant next = NEVER;

	for (Queue *queue = scheduler->queues; queue < scheduler_end(); queue++)
		if (queue->id.role == role && queue_is_admitted(queue, scheduler->executors))
			next = Min(next, queue_wanted_at(queue, now));
	scheduler_unlock();
	return next;
}

/* One function at a time may keep its place in a lock's queue while other work waits. */
bool
scheduler_allow_long_wait(void)
{
	bool taken = false;

	(void) scheduler_lock();
	for (int slot = 0; slot < max_worker_processes; slot++)
		taken |= scheduler->readers[slot].may_wait_long;
	own->may_wait_long |= !taken;
	scheduler_unlock();
	return own->may_wait_long;
}

Pressure
scheduler_pressure(void)
{
	return own->pressure;
}
