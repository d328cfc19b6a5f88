/* A sink, or a share of one, as a dispatcher holds it. */
#ifndef DELIVERY_SINK_H
#define DELIVERY_SINK_H

#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "delivery/breaker.h"
#include "delivery/config.h"
#include "delivery/window.h"
#include "log/filter.h"
#include "log/lanes.h"
#include "log/log_id.h"
#include "util/spans.h"
#include "util/token_bucket.h"

/* A driver opened with one version of the options.  It outlives them until its requests end. */
typedef struct Channel
{
	MemoryContext context;
	Jsonb *options; /* with the contents of the files that they refer to */
	SinkConfig config;
	void *connection;
	int batch_size;
	int in_flight; /* requests */
} Channel;

/* As it is stored. */
typedef struct SinkSetup
{
	const char *kind;
	Jsonb *options;
	Oid owner;
	bool privileged;
} SinkSetup;

/* What the sink wanted at the time when these positions were committed. */
typedef struct Subscription
{
	struct Sink *sink;
	Spans covers;
	Filter filter;
} Subscription;

static inline bool
subscription_covers(const Subscription *subscription, const Row *row)
{
	return spans_contain(&subscription->covers,
						 log_id_position(DatumGetUUIDP(row->values[ROW_LOG_ID])));
}

/* The part of the sink that is this dispatcher's: see assign.h. */
typedef struct Share
{
	int among; /* this many dispatchers */
	Lanes lanes;
	int64 *ahead; /* by lane, the ordinal that earlier shares had reached; NULL if none is ahead */
	int64 inherited_through; /* they may have sent up to this position, and not recorded it */
	bool leaving;
	Instant throttled_until; /* by a Retry-After that another share has got */
	bool throttle_unsaved;   /* this share has got one, and the others do not know yet */
} Share;

/* Whether the message is in the share's lanes, and no earlier share has read it. */
static inline bool
share_takes(const Share *share, const Row *row, int64 ordinal)
{
	if (!share->ahead)
		return row_is_in_lanes(row, share->lanes);

	int lane = row_lane(row);

	return lanes_include(share->lanes, lane) && ordinal > share->ahead[lane];
}

/* Where the sink is in the log. */
typedef struct Reader
{
	int64 ordinal;          /* everything up to here is in the window, parked or settled */
	bool in_group;          /* reading right now */
	TimestampTz stopped_by; /* the time of a message that it cannot take yet; or NEVER */
	int64 searched;         /* see lookahead.h */
	int64 free_ordinal;
	bool key_came_free; /* so the lookahead may have passed a message that could go now */
	Instant search_again_at;
} Reader;

typedef struct Parking
{
	List *verdicts; /* not yet recorded */
	bool any_rows;  /* that hold a key or wait to be sent */
	Instant due_at;
	int64 fence;                /* rows that others have added are of messages up to this ordinal */
	TimestampTz oldest_blocked; /* no waiting row is older */
	struct floor_table_hash *floors; /* see floors.h */
	TimestampTz
		first_due_at; /* with the next, a place in the index of due rows that has none before it */
	int64 first_due_position;
	bool is_slow;
	Instant rate_checked_at;
	int64 delivered_at_check;
} Parking;

/* What is, or is about to be, in saga_outbox.progress. */
typedef struct Progress
{
	int64 saved_ordinal;
	int64 read_when_saved;
	int64 delivered;
	bool changed;   /* by more than passing over unwanted messages */
	bool must_save; /* in this transaction, which has changed parked rows */
	List *answers;  /* to calls; they are handed on in the transaction that saves */
	Instant first_answer_at;
	List *receipts; /* ids of messages whose receipts that transaction removes */
	Instant saved_at;
	ItemPointerData row;
	char last_error[256];
	char error_kind[256]; /* of that error, for those who may not read payloads */
	TimestampTz last_error_at;
} Progress;

/* A condition that is reported once, however long it lasts. */
typedef enum Alarm
{
	ALARM_QUIET,
	ALARM_DUE,
	ALARM_RAISED,
} Alarm;

typedef struct AlertState
{
	Alarm down;
	Alarm old_backlog;
	TokenBucket dead_letters;
	int64 unreported_dead_letters;
} AlertState;

typedef struct Sink
{
	int32 id;
	char *name;
	MemoryContext context;
	SinkSetup setup;
	Share share;
	Channel *channel; /* NULL if the options cannot be used */
	List *old_channels;
	bool misconfigured;
	bool reads_files;
	Instant review_at; /* of those two */
	MemoryContext subscription_context;
	List *subscriptions;

	bool paused;
	bool pause_unsaved; /* the receiver asked for it */
	bool locked;        /* by an open transaction that is changing it */

	Window window;
	Breaker breaker;
	TokenBucket rate;
	bool sending; /* it is in the list of those with ready messages */
	dlist_node sending_node;

	Reader reader;
	Parking parking;
	Progress progress;
	AlertState alerts;
} Sink;

/* Of Sink. */
extern List *all_sinks;

/* Retention wants the log up to this ordinal, so sinks that may pin it park what they need. */
extern int64 evict_through;

static inline bool
sink_has_inherited(const Sink *sink, const Message *message)
{
	return log_id_position(&message->log_id) <= sink->share.inherited_through;
}

static inline Sink *
sink_at(int index)
{
	return list_nth(all_sinks, index);
}

/* How many messages from the log, and again from parked rows, the window may hold. */
static inline int
sink_window_size(const Sink *sink)
{
	int least = sink->window.expects_urgent_calls ? 131072 : 2048; /* they may be far behind */

	return Max(least, sink->channel
						  ? 4 * sink->channel->config.concurrency * sink->channel->batch_size
						  : 0);
}

static inline bool
sink_is_stopped(const Sink *sink)
{
	return sink->paused || !sink->channel || sink->share.leaving;
}

static inline bool
sink_is_stalled(const Sink *sink)
{
	return sink_is_stopped(sink) || sink->breaker.state != BREAKER_CLOSED;
}

/* Its requests wait until consumers come for them. */
static inline bool
sink_has_takers(const Sink *sink)
{
	return sink->channel && sink->channel->config.driver->recall;
}

static inline bool
sink_may_pin_log(const Sink *sink)
{
	return sink_is_stalled(sink) || sink_has_takers(sink);
}

static inline bool
sink_is_ordered(const Sink *sink)
{
	return sink->channel && sink->channel->config.driver->ordered;
}

/* Whether a part of the window with this many messages is at most that full, in count and bytes. */
static inline bool
sink_has_room(const Sink *sink, int count, double fraction)
{
	return count == 0 ||
		   (count < sink_window_size(sink) * fraction &&
			(double) sink->window.bytes < (double) window_byte_allowance() * fraction);
}

#endif
