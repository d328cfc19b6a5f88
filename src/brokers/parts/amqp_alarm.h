/*
 * RabbitMQ's disk and memory alarms.  During one the broker reads nothing from a connection that
 * has published, not even that it is closed.  Afterwards it takes all that was written.  So a new
 * connection would only be blocked too, and whatever was sent again would arrive twice.
 *
 * The connection is therefore kept, and nothing more is written to it.  Its parcels are given back,
 * which makes the alarm an outage, but we remember that they were written.  When the alarm ends,
 * their answers are awaited first.  A parcel that comes again and has been confirmed is delivered.
 */
#ifndef BROKERS_AMQP_ALARM_H
#define BROKERS_AMQP_ALARM_H

#include "brokers/parts/deadline.h"
#include "public/driver.h"

typedef struct Written
{
	uint64 tag;
	bool confirmed;
	char delivery_id[OUTBOX_DELIVERY_ID_SIZE];
} Written;

/* It starts zeroed, but for the line. */
typedef struct Alarm
{
	OutboxLine *line;
	char cause[320]; /* empty unless the alarm is on */
	Written *written;
	int count;
	int unanswered;
	Deadline forget_at;
} Alarm;

extern void alarm_begin(Alarm *alarm, const char *reason, int reason_size);
extern void alarm_end(Alarm *alarm);
extern void alarm_free(Alarm *alarm);

/* Whether answers are due that must be read before anything is sent. */
extern bool alarm_awaits_answers(const Alarm *alarm);

/* The broker's answers.  A return gives false if the message was not written before an alarm. */
extern void alarm_note_answer(Alarm *alarm, uint64 tag, bool and_earlier, bool confirmed);
extern bool alarm_note_return(Alarm *alarm, const char *id, size_t id_size);

/* False if the parcel is to be sent. */
extern bool alarm_settles(Alarm *alarm, OutboxParcel *parcel);

#endif
