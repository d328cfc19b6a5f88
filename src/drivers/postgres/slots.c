#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "drivers/postgres/call_traits.h"
#include "drivers/postgres/slots.h"
#include "util/ids.h"

#define COUNT_LASTS MILLISECONDS(100)
#define SHORTEST_PAUSE MILLISECONDS(1)
#define LONGEST_PAUSE MILLISECONDS(50)

/* A branch that waits keeps a connection, and its saga cannot be cancelled meanwhile. */
#define LONGEST_WAIT SECONDS(1)

/* An urgent call that is not its saga's last branch could keep such a one from a connection. */
#define LONGEST_WAIT_IN_THE_WAY MILLISECONDS(50)

#define RECENT_SAGAS 1024
#define OUT_OF_SLOTS "53200"
#define INSUFFICIENT_PRIVILEGE "42501"

typedef struct SlotAccount
{
	int64 server; /* when it started, which tells servers apart under any name or pooler */
	bool disabled;
	int capacity; /* without the slots that other programs have */
	int64 admitted;
	int64 ended;             /* admitted branches that have been prepared, or have failed */
	int64 released;          /* at least so many of the admitted have no slot any more */
	int first_branches_left; /* before the next count */
	Instant admitted_at;
	Instant counted_at; /* 0 if it has not been */
	Instant count_at;
	bool counting;
	const SlotClaim *next_first; /* the first branch whose turn it is, until the time below */
	Instant next_first_until;
} SlotAccount;

static List *accounts;

/*
 * Parallel branches of a saga are all sent as its first.  This tells that one has been admitted.
 * If its entry is overwritten, the others wait longer, at most until the saga sends them again.
 */
static AttemptId recent_firsts[RECENT_SAGAS];

bool
slots_claim(SlotClaim *claim, const Request *request, Duration timeout)
{
	Assert(!claim->admitted);
	if (request->kind != REQUEST_CALL || claim->may_not_count)
		return false;

	Call call = call_from_message(request->message);
	bool in_the_way = call_urgency(&call) > 0 && call_branches_to_come(&call) > 0;

	claim->call = call;
	claim->gives_up_at = clock_now() + Min(in_the_way ? LONGEST_WAIT_IN_THE_WAY : LONGEST_WAIT,
										   (call.timeout > 0 ? call.timeout : timeout) / 2);
	return (call.traits & CALL_TWO_PHASE) && call.attempt.op == OP_ACTION;
}

/* A server with very few slots is used to the full, as the other branches may be elsewhere. */
static bool
has_room(const SlotAccount *account, bool is_first, int to_come)
{
	int64 used = account->admitted - account->released;

	/* PREPARE TRANSACTION has the clearest words for this. */
	if (account->disabled)
		return true;
	if (is_first)
		return used * (to_come + 1) < account->capacity;
	return used + Min(to_come, account->capacity / 4) < account->capacity;
}

/* First branches take turns, or a stream of short sagas would leave no room for a long one. */
static bool
may_begin_saga(SlotAccount *account, const SlotClaim *claim, Instant now)
{
	if (account->next_first != claim && now < account->next_first_until)
		return false;
	account->next_first = claim;
	account->next_first_until = claim->gives_up_at;
	return account->first_branches_left > 0 && now <= account->counted_at + COUNT_LASTS;
}

static void
leave_line(const SlotClaim *claim)
{
	if (claim->account && claim->account->next_first == claim)
		claim->account->next_first_until = 0;
}

bool
slots_admit(SlotClaim *claim, Instant now)
{
	SlotAccount *account = claim->account;
	const AttemptId *attempt = &claim->call.attempt;
	AttemptId *recent = &recent_firsts[hash_bytes(attempt->saga.data, UUID_LEN) % RECENT_SAGAS];
	bool is_first = !(claim->call.traits & CALL_HAS_BRANCH);
	int to_come = call_branches_to_come(&claim->call);

	Assert(!claim->admitted);
	if (is_first && uuids_equal(&recent->saga, &attempt->saga) && recent->step != attempt->step)
	{
		is_first = false;
		to_come = Max(to_come - 1, 0);
	}
	if (!account || (is_first && !may_begin_saga(account, claim, now)) ||
		account->counted_at == 0 || !has_room(account, is_first, to_come))
		return false;
	leave_line(claim);
	if (is_first)
	{
		*recent = *attempt;
		if (--account->first_branches_left == 0 && !account->counting)
			account->count_at = 0;
	}
	account->admitted++;
	account->admitted_at = now;
	account->count_at = Min(account->count_at, account->counting ? NEVER : now + SHORTEST_PAUSE);
	claim->admitted = true;
	return true;
}

void
slots_end_claim(SlotClaim *claim, const char *code)
{
	SlotAccount *account = claim->account;

	leave_line(claim);
	if (!claim->admitted)
		return;
	claim->admitted = false;
	account->ended++;
	Assert(account->ended <= account->admitted);
	if (strcmp(code, OUT_OF_SLOTS) == 0)
		account->counted_at = 0;
}

Instant
slots_count_at(const SlotClaim *claim)
{
	return claim->account ? claim->account->count_at : 0;
}

Script
slots_begin_count(SlotClaim *claim, Duration timeout, Instant now)
{
	if (claim->account)
	{
		claim->ended_before_count = claim->account->ended;

		/* If this one hangs, another connection counts. */
		claim->account->count_at = now + COUNT_LASTS;
		claim->account->counting = true;
	}
	return (Script){
		{{"SELECT concat_ws(' ', (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8,"
		  " current_setting('max_prepared_transactions'), count(*),"
		  " count(*) FILTER (WHERE starts_with(gid, $1))) FROM pg_prepared_xacts",
		  {BRANCH_NAME_PREFIX},
		  .tolerated = INSUFFICIENT_PRIVILEGE,
		  .gives_answer = true}},
		.length = 1,
		.timeout = timeout};
}

/* An account is a few bytes for each start of a server, so none is freed. */
static SlotAccount *
account_of(int64 server)
{
	ListCell *cell;

	foreach(cell, accounts)
		if (((SlotAccount *) lfirst(cell))->server == server)
			return lfirst(cell);

	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	SlotAccount *account = palloc(sizeof(SlotAccount));

	*account = (SlotAccount){server};
	accounts = lcons(account, accounts);
	MemoryContextSwitchTo(caller);
	return account;
}

bool
slots_end_count(SlotClaim *claim, const char *answer, Instant now)
{
	char *rest;
	SlotAccount *account = account_of(strtoll(answer, &rest, 10));
	int limit = (int) strtol(rest, &rest, 10);
	int all = (int) strtol(rest, &rest, 10);
	int ours = (int) strtol(rest, &rest, 10);

	Assert(!claim->admitted);
	if (claim->account != account)
	{
		claim->account = account;
		return false;
	}
	account->disabled = limit == 0;
	account->capacity = limit - (all - ours);
	account->released = claim->ended_before_count - ours;
	account->first_branches_left = Max(account->capacity / 4, 1);
	account->counted_at = now;
	account->counting = false;
	account->count_at =
		now + Max(Min((now - account->admitted_at) / 4, LONGEST_PAUSE), SHORTEST_PAUSE);
	return true;
}
