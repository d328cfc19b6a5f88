
-- A saga's items, its larger results and its later branches: see src/saga/task_rows.h.
CREATE TABLE saga_outbox.saga_tasks (
	saga_id uuid,
	task integer,
	name text,
	state bytea,
	input jsonb,
	result jsonb,
	branch jsonb,
	PRIMARY KEY (saga_id, task)
) USING heap;

SELECT saga_outbox.compress_quickly('saga_outbox.saga_tasks', name) FROM unnest('{input, result}'::text[]) name;
