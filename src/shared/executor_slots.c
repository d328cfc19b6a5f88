#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"

#include "shared/memory.h"
#include "shared/executor_slots.h"

typedef struct ExecutorSlot
{
	uint64 serial; /* 0 if it is free */
	Latch *latch;
	ExecutorStatus status;
} ExecutorSlot;

typedef struct ExecutorSlots
{
	uint64 last_serial;
	ExecutorSlot all[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes of them */
} ExecutorSlots;

static ExecutorSlots *slots;
static ExecutorSlotRef own;

Size
executor_slots_memory_size(void)
{
	return offsetof(ExecutorSlots, all) + max_worker_processes * sizeof(ExecutorSlot);
}

void
executor_slots_attach(void)
{
	if (!slots)
		slots = shared_memory_attach("saga_outbox_executor_slots", executor_slots_memory_size());
}

/* For a slot that has been freed, it returns a stand-in that reads as dismissed. */
static ExecutorSlot *
lock_slot(ExecutorSlotRef ref, LWLockMode mode)
{
	static ExecutorSlot nobody;

	Assert(ref.index >= 0 && ref.index < max_worker_processes);
	LWLockAcquire(shared_memory_lock(slots), mode);
	if (slots->all[ref.index].serial == ref.serial)
		return &slots->all[ref.index];
	nobody = (ExecutorSlot){.status.dismissed = true};
	return &nobody;
}

static void
unlock_and_wake(Latch *latch)
{
	LWLockRelease(shared_memory_lock(slots));
	if (latch)
		SetLatch(latch);
}

bool
executor_slots_wake(Oid role)
{
	Latch *idle = NULL;
	bool any = false;

	/* An executor looks at its own role's queues as soon as it has committed. */
	if (own.serial != 0)
	{
		ExecutorStatus status = executor_slot_status(own);

		if (status.role == role && !status.dismissed)
			return true;
	}
	LWLockAcquire(shared_memory_lock(slots), LW_SHARED);
	for (int i = 0; i < max_worker_processes; i++)
	{
		ExecutorSlot *slot = &slots->all[i];

		if (slot->serial == 0 || slot->status.database != MyDatabaseId ||
			slot->status.role != role || slot->status.dismissed)
			continue;
		any = true;
		if (!idle && slot->status.busy_since == NEVER)
			idle = slot->latch;
	}
	unlock_and_wake(idle);
	return any;
}

bool
executor_slot_reserve(const ExecutorStatus *status, ExecutorSlotRef *ref)
{
	int i = 0;

	LWLockAcquire(shared_memory_lock(slots), LW_EXCLUSIVE);
	while (i < max_worker_processes && slots->all[i].serial != 0)
		i++;
	if (i < max_worker_processes)
	{
		*ref = (ExecutorSlotRef){i, ++slots->last_serial};
		slots->all[i] = (ExecutorSlot){ref->serial, .status = *status};
	}
	unlock_and_wake(NULL);
	return i < max_worker_processes;
}

void
executor_slot_dismiss(ExecutorSlotRef ref)
{
	ExecutorSlot *slot = lock_slot(ref, LW_EXCLUSIVE);
	bool told = slot->status.dismissed;

	slot->status.dismissed = true;
	unlock_and_wake(told ? NULL : slot->latch);
}

void
executor_slot_free(ExecutorSlotRef ref)
{
	lock_slot(ref, LW_EXCLUSIVE)->serial = 0;
	unlock_and_wake(NULL);
}

ExecutorStatus
executor_slot_status(ExecutorSlotRef ref)
{
	ExecutorStatus status = lock_slot(ref, LW_SHARED)->status;

	unlock_and_wake(NULL);
	return status;
}

void
executor_slot_take(ExecutorSlotRef ref)
{
	ExecutorSlot *slot = lock_slot(own = ref, LW_EXCLUSIVE);

	slot->latch = MyLatch;
	slot->status.connected = true;
	unlock_and_wake(NULL);
}

void
executor_slot_set_busy(void)
{
	Instant now = clock_now();

	lock_slot(own, LW_EXCLUSIVE)->status.busy_since = now;
	unlock_and_wake(NULL);
}

void
executor_slot_set_idle(Instant worked_at)
{
	ExecutorSlot *slot = lock_slot(own, LW_EXCLUSIVE);

	slot->status.busy_since = NEVER;
	slot->status.worked_at = worked_at;
	unlock_and_wake(NULL);
}

void
executor_slot_set_running(const void *work, size_t size)
{
	Assert(size <= MAX_WORK_SIZE);
	memcpy(lock_slot(own, LW_EXCLUSIVE)->status.running, work, size);
	unlock_and_wake(NULL);
}

void
executor_slot_leave(void)
{
	ExecutorSlot *slot = lock_slot(own, LW_EXCLUSIVE);

	slot->status.dismissed = slot->status.left_in_order = true;
	unlock_and_wake(NULL);
}

bool
executor_slot_is_dismissed(void)
{
	return executor_slot_status(own).dismissed;
}

/* False once the dispatcher that started us has gone. */
bool
executor_slot_is_ours(void)
{
	bool ours = lock_slot(own, LW_SHARED)->serial != 0;

	unlock_and_wake(NULL);
	return ours;
}
