/*
 * A session that waits for the dispatchers draws a ticket from the registry.  Tickets only grow,
 * and answering one answers all lower ones.  So a dispatcher keeps just the highest in each stage.
 *
 *   leader:    taken ──a pass ends──► sequenced ──the sinks have read it──► done
 *   follower:  taken ──────────its progress is saved──────────────────────► done
 *
 * The leader answers a ticket that is done at the end of its turn, when the messages have been
 * handed to the drivers.  If the session wants progress saved, the followers then take the ticket.
 */
#ifndef WORKER_TICKETS_H
#define WORKER_TICKETS_H

typedef enum TicketStage
{
	TICKET_TAKEN,
	TICKET_SEQUENCED,
	TICKET_DONE,
	TICKET_STAGES,
} TicketStage;

typedef struct Tickets
{
	uint64 at[TICKET_STAGES]; /* 0 for none */
} Tickets;

static inline void
tickets_advance(Tickets *tickets, TicketStage from, TicketStage to)
{
	Assert(from < to);
	tickets->at[to] = Max(tickets->at[to], tickets->at[from]);
	tickets->at[from] = 0;
}

#endif
