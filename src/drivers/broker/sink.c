#include "postgres.h"

#include "utils/memutils.h"

#include "drivers/broker/sink.h"
#include "util/doorbell.h"
#include "util/event_loop.h"
#include "util/ids.h"
#include "util/text.h"

#define OWN_HEADERS 4

typedef struct Courier
{
	OutboxLine line;
	MemoryContext context;
	const char *destination;
	bool sends_envelope;
	dlist_head packed;
	int out; /* consignments that have not come back */
	bool closed;
	bool watched;
	dlist_node watched_node;
} Courier;

/* A consignment with what its parcel points to. */
typedef struct Package
{
	Consignment consignment;
	char id[UUID_TEXT_SIZE];
	char *destination; /* these two are NULL unless they had to be made */
	char *envelope;
	OutboxHeader headers[FLEXIBLE_ARRAY_MEMBER];
} Package;

static void answer_doorbell(int fd, uint32 events);

static EventSource source = {answer_doorbell};
static int doorbell = -1;

/* Those with consignments out, and closed ones whose threads have not ended. */
static dlist_head watched = DLIST_STATIC_INIT(watched);

void *
courier_open(const BrokerRoute *route, const char *destination, bool sends_envelope)
{
	if (doorbell < 0)
	{
		doorbell = doorbell_make();
		loop_add_source(&source);
		loop_watch(&source, doorbell, 0, EPOLLIN);
	}

	Courier *courier = palloc(sizeof(Courier));

	*courier = (Courier){.context = CurrentMemoryContext, destination, sends_envelope};
	line_init(&courier->line, route, doorbell);
	dlist_init(&courier->packed);
	return courier;
}

static void
add_header(Package *package, const char *name, const char *value)
{
	if (value && package->consignment.parcel.header_count < OUTBOX_MAX_HEADERS)
		package->headers[package->consignment.parcel.header_count++] = (OutboxHeader){name, value};
}

static void
pack_headers(Package *package, const Message *message, bool is_json)
{
	OutboxParcel *parcel = &package->consignment.parcel;

	parcel->content_type = message_content_type(message, is_json);
	parcel->headers = package->headers;
	add_header(package, "outbox-id", parcel->id);
	add_header(package, "outbox-topic", parcel->topic);
	add_header(package, "outbox-key", parcel->key);
	add_header(package, "content-type", parcel->content_type);
	for (int i = 0; i < message->header_count; i++)
	{
		const Header *header = &message->headers[i];

		if (pg_strncasecmp(header->name, "outbox-", strlen("outbox-")) != 0 &&
			pg_strcasecmp(header->name, "content-type") != 0)
			add_header(package, header->name, header->value);
	}
}

static void
pack(const Courier *courier, Package *package, const Message *message)
{
	OutboxParcel *parcel = &package->consignment.parcel;

	uuid_to_text(&message->id, package->id);
	*parcel = (OutboxParcel){package->id,
							 message->topic,
							 message->key,
							 courier->destination,
							 .enqueued_at_ms = (message->enqueued_at - UNIX_EPOCH) / 1000,
							 .body = message->body,
							 message->body_size};
	if (courier->destination && strcmp(courier->destination, TOPIC_PLACEHOLDER) == 0)
		parcel->destination = message->topic;
	else if (courier->destination && strstr(courier->destination, TOPIC_PLACEHOLDER))
		parcel->destination = package->destination =
			text_replace(courier->destination, TOPIC_PLACEHOLDER, message->topic);
	if (courier->sends_envelope)
	{
		StringInfoData envelope;

		initStringInfo(&envelope);
		message_write_envelope(message, ENVELOPE_WHOLE, NULL, &envelope);
		parcel->body = package->envelope = envelope.data;
		parcel->body_size = envelope.len;
	}
	pack_headers(package, message, courier->sends_envelope || message->is_json);
}

void
courier_submit(void *connection, Request *request)
{
	Courier *courier = connection;
	Message *message = unconstify(Message *, request->message);
	MemoryContext caller = MemoryContextSwitchTo(courier->context);
	Package *package =
		palloc0(sizeof(Package) + (OWN_HEADERS + message->header_count) * sizeof(OutboxHeader));

	pack(courier, package, message);
	MemoryContextSwitchTo(caller);
	message->references++;
	package->consignment.message = message;
	package->consignment.request = request;
	package->consignment.alone = request->alone && !courier->line.route.module->isolates_failures;
	dlist_push_tail(&courier->packed, &package->consignment.node);
	courier->out++;
}

static void
watch(Courier *courier)
{
	if (!courier->watched)
		dlist_push_tail(&watched, &courier->watched_node);
	courier->watched = true;
}

void
courier_flush(void *connection)
{
	Courier *courier = connection;

	watch(courier);
	line_hand_over(&courier->line, &courier->packed);
}

static void
unpack(Courier *courier, Package *package)
{
	Consignment *consignment = &package->consignment;

	consignment->report.error =
		consignment->error ? consignment->error : "the driver gave no cause";
	if (!courier->closed)
		consignment->request->finish(consignment->request, &consignment->report);
	message_release(consignment->message);
	free(consignment->error);
	if (package->destination)
		pfree(package->destination);
	if (package->envelope)
		pfree(package->envelope);
	pfree(package);
	courier->out--;
}

static void
take_back(Courier *courier)
{
	dlist_head returned = DLIST_STATIC_INIT(returned);
	bool running = line_take_back(&courier->line, &returned);

	while (!dlist_is_empty(&returned))
		unpack(courier,
			   (Package *) dlist_container(Consignment, node, dlist_pop_head_node(&returned)));
	if (courier->closed ? running : courier->out > 0)
		return;
	dlist_delete(&courier->watched_node);
	courier->watched = false;
	if (courier->closed)
		MemoryContextDelete(courier->context);
}

static void
answer_doorbell(int fd, uint32 events)
{
	dlist_mutable_iter each;

	doorbell_silence(fd);
	dlist_foreach_modify(each, &watched)
		take_back(dlist_container(Courier, watched_node, each.cur));
}

/* The thread may be blocked for a while yet, so its memory is freed only when it has ended. */
void
courier_close(void *connection)
{
	Courier *courier = connection;

	MemoryContextSetParent(courier->context, TopMemoryContext);
	courier->closed = true;
	watch(courier);
	line_close(&courier->line);
	doorbell_ring(doorbell);
}
