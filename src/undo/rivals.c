#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "utils/rel.h"

#include "undo/rivals.h"
#include "util/compat.h"

static bool
find_conflict(ResultRelInfo *target, EState *state, TupleTableSlot *row, Relation index,
			  ItemPointer found)
{
	List *indexes = list_make1_oid(RelationGetRelid(index));

	return !compat_check_index_constraints(target, row, state, found, indexes);
}

/* One index at a time, as the search ends at the first row, which may be the one replaced. */
bool
rivals_exist(ResultRelInfo *target, EState *state, TupleTableSlot *row, TupleTableSlot *replaced)
{
	const TupleConstr *constraints = RelationGetDescr(target->ri_RelationDesc)->constr;

	if (constraints && constraints->has_generated_stored)
		ExecComputeStoredGenerated(target, state, row, replaced ? CMD_UPDATE : CMD_INSERT);
	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		Relation index = target->ri_IndexRelationDescs[i];
		const FormData_pg_index *facts = index->rd_index;
		ItemPointerData found;

		Assert(!facts->indisunique || facts->indisexclusion ||
			   target->ri_IndexRelationInfo[i]->ii_UniqueProcs);
		if ((facts->indisunique || facts->indisexclusion) && facts->indimmediate &&
			facts->indisready && find_conflict(target, state, row, index, &found) &&
			!(replaced && ItemPointerEquals(&found, &replaced->tts_tid)))
			return true;
	}
	return false;
}
