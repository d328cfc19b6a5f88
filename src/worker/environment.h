/* How the workers keep out of the way of the database that they live in. */
#ifndef WORKER_ENVIRONMENT_H
#define WORKER_ENVIRONMENT_H

extern void environment_override_settings(void);
extern void environment_override_executor_settings(void);
extern void environment_reload_configuration(void);
extern bool environment_database_is_wanted(Oid database);

#endif
