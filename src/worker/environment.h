/* The settings under which the workers run, and how they notice commands on their database. */
#ifndef WORKER_ENVIRONMENT_H
#define WORKER_ENVIRONMENT_H

extern void environment_override_settings(void);
extern void environment_override_executor_settings(void);
extern void environment_reload_configuration(void);
extern bool environment_database_is_wanted(Oid database);

#endif
