/* Users' SQL functions of one jsonb argument, which SQL sinks and saga steps call. */
#ifndef ROLES_USER_FUNCTION_H
#define ROLES_USER_FUNCTION_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "util/clock.h"

/* Two quoted identifiers and a dot. */
#define FUNCTION_NAME_SIZE (4 * NAMEDATALEN + 4)

extern char *user_function_quote(const char *name);
extern char *user_function_qualify(const char *name, Oid role, List *search_path);
extern void user_function_check_owner(Oid role);
extern Jsonb *user_function_call(const char *qualified_name, Jsonb *argument, Duration timeout);
extern void user_code_run(void (*code)(void *arg), void *arg, Duration timeout);
extern bool user_function_refused(int sqlstate);

#endif
