/* Every difference between PostgreSQL 15, 16, 17 and 18 that matters here. */
#ifndef UTIL_COMPAT_H
#define UTIL_COMPAT_H

#include "access/genam.h"
#include "storage/latch.h"
#include "utils/rangetypes.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define CompatIndexUpdates TU_UpdateIndexes
#define COMPAT_UPDATE_ALL_INDEXES TU_All
#define compat_can_set_role member_can_set_role
#define compat_make_range(type, lower, upper) make_range(type, lower, upper, false, NULL)
#define compat_owns_schema(schema, role) object_ownercheck(NamespaceRelationId, schema, role)
#else
#define CompatIndexUpdates bool
#define COMPAT_UPDATE_ALL_INDEXES true
#define compat_can_set_role is_member_of_role
#define compat_make_range(type, lower, upper) make_range(type, lower, upper, false)
#define compat_owns_schema pg_namespace_ownercheck
#endif

#if PG_VERSION_NUM >= 170000
#define compat_create_wait_set(events) CreateWaitEventSet(NULL, events)
#define COMPAT_AT_SET_EXPRESSION AT_SetExpression
#define compat_lock_is_held(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define compat_create_wait_set(events) CreateWaitEventSet(TopMemoryContext, events)
#define COMPAT_AT_SET_EXPRESSION ((AlterTableType) -1)
#define compat_lock_is_held LockHeldByMe
#endif

#if PG_VERSION_NUM >= 180000
#define compat_index_beginscan(table, index, snapshot, keys)                                       \
	index_beginscan(table, index, snapshot, NULL, keys, 0)

/* The new argument is a row to pass over, and offset 0 names none. */
#define compat_check_index_constraints(target, row, state, found, indexes)                         \
	ExecCheckIndexConstraints(target, row, state, found, &(ItemPointerData){0}, indexes)
#else
#define compat_index_beginscan(table, index, snapshot, keys)                                       \
	index_beginscan(table, index, snapshot, keys, 0)
#define compat_check_index_constraints ExecCheckIndexConstraints
#endif

#endif
