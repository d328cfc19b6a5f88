/* The leader starts the database's other dispatchers, its followers, and ends them. */
#ifndef WORKER_CREW_H
#define WORKER_CREW_H

/* Follows the setting; the surplus hand over and leave.  True if anything has changed. */
extern bool crew_tend(void);

/* They stop as they do when the server does. */
extern void crew_terminate(void);
extern bool crew_has_followers(void);

#endif
