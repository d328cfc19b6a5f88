/*
 * An executor slot is what shared memory holds about one executor.  The leader that starts the
 * executor owns the slot, and sessions use it to wake the executor.
 *
 *   free ──reserve──► starting ──take──► busy ◄──► idle ──dismiss, leave──► dismissed ──► free
 *
 * The leader frees a slot when its executor has exited, or when the leader itself exits.  So an
 * executor can outlive its slot, and a serial number keeps it from touching the slot's next use.
 */
#ifndef SHARED_EXECUTOR_SLOTS_H
#define SHARED_EXECUTOR_SLOTS_H

#include "storage/dsm.h"

#include "shared/work_queue.h"

#define MAX_WORK_SIZE 32

/* Tells an executor slot from later uses of the same memory. */
typedef struct ExecutorSlotRef
{
	int index;
	uint64 serial;
} ExecutorSlotRef;

typedef struct ExecutorStatus
{
	Oid database;
	Oid role;
	dsm_handle jobs;
	dsm_handle scheduler;
	Instant careful_until; /* it flushes every commit at once */
	Instant busy_since;    /* NEVER while it waits for work */
	Instant worked_at;     /* when it last found something to do */
	bool connected;
	bool dismissed;
	bool left_in_order;
	char running[MAX_WORK_SIZE]; /* what to blame if it dies, in the workers' own terms */
} ExecutorStatus;

extern Size executor_slots_memory_size(void);
extern void executor_slots_attach(void);

/* Wakes one of the role's executors, if one is idle; false if the role has none. */
extern bool executor_slots_wake(Oid role);

/* For the dispatcher. */
extern bool executor_slot_reserve(const ExecutorStatus *status, ExecutorSlotRef *ref);
extern void executor_slot_dismiss(ExecutorSlotRef ref);
extern void executor_slot_free(ExecutorSlotRef ref);

/* For both.  An executor slot that has been freed reads as dismissed, and ignores changes. */
extern ExecutorStatus executor_slot_status(ExecutorSlotRef ref);

/* For the executor. */
extern void executor_slot_take(ExecutorSlotRef ref);
extern void executor_slot_set_busy(void);
extern void executor_slot_set_idle(Instant worked_at);
extern void executor_slot_set_running(const void *work, size_t size);
extern void executor_slot_leave(void);
extern bool executor_slot_is_dismissed(void);
extern bool executor_slot_is_ours(void);

#endif
