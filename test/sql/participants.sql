\set VERBOSITY terse
\pset format unaligned
\pset null '(null)'

SELECT inbox_claim('a', '1') AS first, inbox_claim('a', '1') AS again, inbox_claim('b', '1') AS other_consumer;
BEGIN;
SELECT inbox_claim('a', '2');
ROLLBACK;
SELECT inbox_claim('a', '2') AS after_rollback;
SELECT inbox_claim('a', NULL);
SELECT inbox_claim('', '1');
SELECT inbox_claim('a', repeat('k', 1025));

-- The barrier's answers to every sequence of three operations.
CREATE FUNCTION pg_temp.answer(gid text, op text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN op || CASE WHEN saga_barrier(gid, 'branch', op) THEN ' runs' ELSE ' is skipped' END;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
	RETURN op || ' raises';
END $$;
WITH ops (op) AS (VALUES ('action'), ('compensation'), ('confirm')),
	sequences AS MATERIALIZED (SELECT a.op AS a, b.op AS b, c.op AS c, a.op || b.op || c.op AS gid FROM ops a, ops b, ops c ORDER BY 1, 2, 3)
SELECT pg_temp.answer(gid, a) AS first, pg_temp.answer(gid, b) AS second, pg_temp.answer(gid, c) AS third FROM sequences;

SELECT saga_barrier('g', 'b', ' Try') AS try, saga_barrier('g', 'b', 'action') AS same,
	saga_barrier('g', 'other', 'try') AS other_branch,
	saga_barrier('g', 'b', 'CANCEL') AS cancel, saga_barrier('g', 'b', 'compensate') AS same;
SELECT saga_barrier('g', 'b', 'undo');
SELECT saga_barrier(NULL, 'b', 'try');

-- The first result of an operation stands.
SELECT saga_barrier_result('g', 'b', 'try') AS none_yet, saga_barrier_result('g', 'b', 'try', '1') AS stored,
	saga_barrier_result('g', 'b', 'action', '2') AS kept, saga_barrier_result('g', 'b', 'cancel') AS other_op;
SELECT saga_barrier_result('g', 'unknown', 'try', '1');
