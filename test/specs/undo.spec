# Global row locks, and decisions that race with a branch.

setup
{
	CREATE TABLE undo_items (id int PRIMARY KEY, n int);
	INSERT INTO undo_items VALUES (1, 10);
	CREATE FUNCTION undo_gid() RETURNS uuid LANGUAGE sql RETURN '00000000-0000-0000-0000-000000000001'::uuid;
	SELECT undo_track('undo_items');
}
teardown
{
	TRUNCATE saga_outbox.barriers, saga_outbox.undo_images;
	DROP TABLE undo_items;
	DROP FUNCTION undo_gid;
}

session branch
step b_change { BEGIN; DO $$ BEGIN PERFORM undo_join(undo_gid()); UPDATE undo_items SET n = n + 1; END $$; }
step b_commit { COMMIT; }
step b_abort { ROLLBACK; }
step b_prepare { PREPARE TRANSACTION 'undo_branch'; }
step b_commit_prepared { COMMIT PREPARED 'undo_branch'; }

session decider
step d_begin { BEGIN; }
step d_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT n FROM undo_items; }
step d_roll_back { SELECT undo_rollback(undo_gid()); }
step d_keep { SELECT undo_commit(undo_gid()); }
step d_commit { COMMIT; }

session other
step o_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT n FROM undo_items; }
step o_write { UPDATE undo_items SET n = n + 100; }
step o_insert { INSERT INTO undo_items VALUES (1, 0); }
step o_end { ROLLBACK; }
step o_look { SELECT n, (SELECT count(*) FROM saga_outbox.undo_log) AS images FROM undo_items; }

session deleter
step x_delete { DO $$ BEGIN PERFORM undo_join(undo_gid()); DELETE FROM undo_items; END $$; }

# A writer that waited for the row meets the lock, unless the branch is rolled back.
permutation b_change o_write b_commit d_roll_back o_look
permutation b_change o_write b_abort d_roll_back o_look

# One that waited for the rollback goes on from the old value.
permutation b_change b_commit d_begin d_roll_back o_write d_commit o_look

# A decision waits for a branch that is open or prepared, and a branch for an open decision.
permutation b_change d_roll_back b_commit o_look
permutation b_change b_prepare d_roll_back(*) b_commit_prepared o_look
permutation b_change d_keep b_commit o_look
permutation d_begin d_roll_back b_change d_commit b_abort o_look

# Old snapshots hide neither locks nor images.
permutation o_snapshot x_delete o_insert o_end d_roll_back o_look
permutation d_snapshot b_change b_commit d_roll_back d_commit o_look
