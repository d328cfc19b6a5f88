/* PostgreSQL applies ALTER DATABASE SET only on connecting, so a leader watches for changes. */
#ifndef WORKER_DATABASE_SETTINGS_H
#define WORKER_DATABASE_SETTINGS_H

/* Both run in a round.  Adopt them before starting other workers. */
extern void database_settings_adopt(void);
extern bool database_settings_have_changed(void);

#endif
