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
	Oid scheduled;
	Oid dedupe_keys;
	Oid requests;
	Oid holds;
	Oid sink_definitions;
	Oid subscriptions;
	Oid progress;
	Oid parked;

	Oid position_sequence;
	Oid segment_indexes[SEGMENT_COUNT];
	Oid batches_index;
	Oid parked_key_index;
} Catalog;

typedef enum CatalogAccess
{
	CATALOG_LOCKED_BY_US,
	CATALOG_BUSY,
	CATALOG_ABSENT,
} CatalogAccess;

extern const Catalog *catalog(void);
extern CatalogAccess catalog_try_lock(void);
extern Oid catalog_function(const char *name);

#endif
