#include "postgres.h"

#include "brokers/parts/amqp_alarm.h"

/* Parcels come again within seconds, or never: they may have expired or been discarded. */
#define MEMORY_MS 60000

static void
forget(Alarm *alarm, int index)
{
	alarm->unanswered -= !alarm->written[index].confirmed;
	alarm->written[index] = alarm->written[--alarm->count];
}

static bool
remember(Alarm *alarm, const OutboxParcel *parcel)
{
	Written *grown = realloc(alarm->written, (alarm->count + 1) * sizeof(Written));

	if (!grown)
	{
		saga_outbox_break(alarm->line, "out of memory");
		return false;
	}
	alarm->written = grown;
	grown[alarm->count] = (Written){parcel->tag};
	saga_outbox_delivery_id(alarm->line, parcel, grown[alarm->count++].delivery_id);
	alarm->unanswered++;
	return true;
}

void
alarm_begin(Alarm *alarm, const char *reason, int reason_size)
{
	OutboxParcel *parcel;

	snprintf(alarm->cause, sizeof(alarm->cause),
			 "the broker has raised an alarm and blocks publishers: %.*s", reason_size, reason);
	while ((parcel = saga_outbox_unsettled(alarm->line, NULL)) && remember(alarm, parcel))
		saga_outbox_settle(alarm->line, parcel, OUTBOX_UNAVAILABLE, alarm->cause);
}

void
alarm_end(Alarm *alarm)
{
	alarm->cause[0] = '\0';
	alarm->forget_at = deadline_in(MEMORY_MS);
}

void
alarm_free(Alarm *alarm)
{
	free(alarm->written);
}

bool
alarm_awaits_answers(const Alarm *alarm)
{
	return alarm->unanswered > 0 && !alarm->cause[0];
}

void
alarm_note_answer(Alarm *alarm, uint64 tag, bool and_earlier, bool confirmed)
{
	for (int i = alarm->count - 1; i >= 0 && alarm->unanswered > 0; i--)
	{
		Written *each = &alarm->written[i];

		if (each->confirmed || (and_earlier ? each->tag > tag : each->tag != tag))
			continue;
		alarm->forget_at = deadline_in(MEMORY_MS);
		if (!confirmed)
		{
			forget(alarm, i);
			continue;
		}
		each->confirmed = true;
		alarm->unanswered--;
	}
}

/* A delivery id begins with the message's id and a dot. */
bool
alarm_note_return(Alarm *alarm, const char *id, size_t id_size)
{
	for (int i = 0; i < alarm->count; i++)
	{
		const Written *each = &alarm->written[i];

		if (!each->confirmed && id_size == strcspn(each->delivery_id, ".") &&
			memcmp(each->delivery_id, id, id_size) == 0)
		{
			forget(alarm, i);
			return true;
		}
	}
	return false;
}

bool
alarm_settles(Alarm *alarm, OutboxParcel *parcel)
{
	char id[OUTBOX_DELIVERY_ID_SIZE];

	if (alarm->cause[0])
	{
		saga_outbox_settle(alarm->line, parcel, OUTBOX_UNAVAILABLE, alarm->cause);
		return true;
	}
	Assert(alarm->unanswered == 0);
	if (alarm->count > 0 && deadline_left(alarm->forget_at) == 0)
		alarm->count = 0;
	if (alarm->count == 0)
		return false;
	saga_outbox_delivery_id(alarm->line, parcel, id);
	for (int i = 0; i < alarm->count; i++)
		if (strcmp(alarm->written[i].delivery_id, id) == 0)
		{
			forget(alarm, i);
			saga_outbox_settle(alarm->line, parcel, OUTBOX_DELIVERED, NULL);
			return true;
		}
	return false;
}
