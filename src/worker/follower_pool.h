/* The leader starts the database's other dispatchers, its followers, and ends them. */
#ifndef WORKER_FOLLOWER_POOL_H
#define WORKER_FOLLOWER_POOL_H

/* Follows the setting; the surplus hand over and leave.  True if anything has changed. */
extern bool followers_tend(void);

/* They stop as they do when the server does. */
extern void followers_terminate(void);
extern bool followers_exist(void);

#endif
