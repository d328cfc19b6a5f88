/* Finds the extension's objects in the current database, with no privilege check. */
#ifndef UTIL_CATALOG_H
#define UTIL_CATALOG_H

/* The default_version of the control file. */
#define EXTENSION_VERSION "0.1.0"

/* The install script makes this many log tables. */
#define SEGMENT_COUNT 8

typedef struct Catalog
{
	Oid extension;
	Oid schema;

	Oid segments[SEGMENT_COUNT];
	Oid batches;
	Oid retained;
	Oid censuses;
	Oid censuses_index;
	Oid scheduled;
	Oid dedupe_keys;
	Oid requests;
	Oid holds;
	Oid sink_definitions;
	Oid subscriptions;
	Oid progress;
	Oid parked;
	Oid receipts;
	Oid shelves;
	Oid refusals;
	Oid saga_definitions;
	Oid saga_runs;
	Oid saga_entries;
	Oid saga_mail;
	Oid saga_keys;
	Oid inbox;
	Oid barriers;
	Oid undo_images;

	Oid position_sequence;
	Oid segment_indexes[SEGMENT_COUNT];
	Oid batches_index;
	Oid scheduled_due_index;
	Oid parked_index;
	Oid parked_key_index;
	Oid sink_name_index;
	Oid shelves_index;
	Oid saga_definitions_index;
	Oid saga_name_index;
	Oid saga_runs_index;
	Oid saga_due_index;
	Oid saga_mail_index;
	Oid saga_mail_saga_index;
	Oid barriers_index;
	Oid undo_order_index;
	Oid undo_lock_index;
	Oid undo_sequence;
} Catalog;

typedef enum CatalogAccess
{
	CATALOG_LOCKED_BY_US,
	CATALOG_BUSY,
	CATALOG_BEING_DROPPED,
	CATALOG_ABSENT,
} CatalogAccess;

extern const Catalog *catalog(void);
extern bool catalog_lock_extension(Oid extension);
extern CatalogAccess catalog_try_lock(void);
extern Oid catalog_function(const char *name);

#endif
