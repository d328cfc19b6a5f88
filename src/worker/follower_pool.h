/*
 * The leader starts the database's other dispatchers, its followers, and ends them.
 *
 *   absent ──start──► wanted ──the size drops──► surplus ──has handed over its sinks──► absent
 *                       ▲                           │
 *                       └──────the size grows───────┘
 *
 * The state of each follower is in the registry's Followers: it is wanted while its number is below
 * the size, and absent while its bit is clear.  A follower can also die in either state.
 */
#ifndef WORKER_FOLLOWER_POOL_H
#define WORKER_FOLLOWER_POOL_H

/* Follows the setting, or else the load.  Returns whether anything has changed. */
extern bool followers_tend(void);

/* They stop as they do when the server does. */
extern void followers_terminate(void);
extern bool followers_exist(void);

#endif
