/* The leader starts the database's other dispatchers, its followers, and ends them. */
#ifndef WORKER_CREW_H
#define WORKER_CREW_H

/* Brings their number towards the setting.  True if the crew has changed. */
extern bool crew_tend(void);

/* They hand their shares over and leave, for good. */
extern void crew_dismiss(void);

/* They stop as they do when the server does. */
extern void crew_terminate(void);
extern bool crew_has_followers(void);

#endif
