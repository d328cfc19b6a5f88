/* How the workers keep out of the way of the database that they live in. */
#ifndef WORKER_GUEST_H
#define WORKER_GUEST_H

extern void guest_override_settings(void);
extern void guest_override_executor_settings(void);
extern void guest_reload_configuration(void);
extern bool guest_database_is_wanted(Oid database);

#endif
