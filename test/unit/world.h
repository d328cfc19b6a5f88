/* A model of transactions, snapshots and the log, for the sequencer's logic to run against. */
#ifndef WORLD_H
#define WORLD_H

#include "log/gaps.h"

#define WORLD_SIZE 2048
#define STILL_RUNNING PG_INT32_MAX

typedef struct ModelTransaction
{
	int ended_at;
	bool committed;
	bool listed_twice; /* it is in the middle of PREPARE TRANSACTION */
} ModelTransaction;

typedef struct ModelRow
{
	int owner;
	int drawn_at;
	bool inserted;
	bool undone; /* by ROLLBACK TO */
	int ordinal; /* 0 until it is sequenced */
} ModelRow;

typedef struct World
{
	int clock;
	TransactionId first_xid;
	int transaction_count;
	ModelTransaction transactions[WORLD_SIZE];
	int last_position;
	ModelRow rows[WORLD_SIZE];

	void (*meanwhile)(void); /* what others do in the middle of a pass */
	int seeks;               /* by the latest pass */
	int last_ordinal;
	int64 stored_lowest_open;
	bool sequenced_twice;
	Gaps gaps;
} World;

extern World world;

extern void world_reset(TransactionId first_xid);
extern int world_begin(void);
extern int world_draw(int transaction);
extern int world_enqueue(int transaction);
extern void world_end(int transaction, bool commit);
extern bool world_pass(int budget);
extern void world_restart_sequencer(void);

#endif
