#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "drivers/pull/workers.h"
#include "storage/catalog.h"
#include "util/json.h"
#include "util/options.h"
#include "util/text.h"

List *
pull_workers_read(JsonbValue *option)
{
	List *values = option ? json_as_list(option) : NIL;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, values)
	{
		const JsonbValue *value = lfirst(cell);

		if (value->type != jbvString)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"workers\" must be a role's name or a list of them"));
		names = lappend(names, text_trim(json_scalar_text(value)));
	}
	return names;
}

/* As in SQL, a name in capitals means the role in lower case, unless a role is spelled just so. */
static bool
acts_as(const char *name)
{
	Oid role = get_role_oid(name, true);

	if (!OidIsValid(role))
		role = get_role_oid(text_lookup_name(name), true);
	return OidIsValid(role) && has_privs_of_role(GetUserId(), role);
}

void
pull_workers_check_access(const char *sink_name, Datum options)
{
	Oid messages = get_relname_relid("messages", catalog()->schema);
	ListCell *cell;

	if (pg_class_aclcheck(messages, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return;

	List *names = pull_workers_read(options_given_value(DatumGetJsonbP(options), "workers"));

	foreach(cell, names)
		if (acts_as(lfirst(cell)))
			return;
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for sink \"%s\"", sink_name),
			errhint("An administrator can add role \"%s\" to the sink's option \"workers\".",
					GetUserNameFromId(GetUserId(), false)));
}
