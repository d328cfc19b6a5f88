/*
 * The one row of saga_outbox.installation stands for the history in the other tables.  A test suite
 * that empties them all removes it too, and the first sink or definition afterwards makes a new
 * one.  Ids and positions may then begin again, so nothing that is in memory outlives its id.
 */
#ifndef STORAGE_INSTALLATION_H
#define STORAGE_INSTALLATION_H

#include "utils/uuid.h"

extern pg_uuid_t installation_read_id(void);
extern pg_uuid_t installation_cached_id(void);
extern bool installation_id_is_none(const pg_uuid_t *id);
extern bool installation_exists(void);
extern void installation_note_server(void);

#endif
