/*
 * An operator turns default_transaction_read_only on to stop a database's writes for a cutover, so
 * users' functions wait then.  A worker's own value cannot tell: it is overridden for our
 * bookkeeping, and ALTER DATABASE reaches only new connections.  The setting of a single role is a
 * guard for that role's sessions, and does not count.
 */
#ifndef WORKER_READ_ONLY_H
#define WORKER_READ_ONLY_H

extern void read_only_publish_server_setting(void);
extern bool read_only_is_on(void);

#endif
