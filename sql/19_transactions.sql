
-- Global transactions that the application drives, and half messages: see src/saga/transaction.c.

CREATE FUNCTION saga_outbox.may_define(role oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN has_function_privilege(role, '@extschema@.saga_define(text, jsonb, jsonb)'::regprocedure, 'EXECUTE');

CREATE FUNCTION @extschema@.saga_begin(key text DEFAULT NULL, timeout interval DEFAULT '30s', headers jsonb DEFAULT NULL)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_begin';

CREATE FUNCTION @extschema@.saga_add_branch(id uuid, step jsonb, input jsonb DEFAULT '{}') RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_add_branch';

CREATE FUNCTION @extschema@.saga_commit(id uuid) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_commit';

CREATE FUNCTION @extschema@.outbox_prepare(
	topic text, payload jsonb, check_back jsonb, check_after interval DEFAULT '30s',
	key text DEFAULT NULL, headers jsonb DEFAULT NULL)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_prepare';

CREATE FUNCTION @extschema@.outbox_commit(id uuid) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_commit';

CREATE FUNCTION @extschema@.outbox_rollback(id uuid) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_rollback';

CREATE INDEX saga_runs_open_plans ON saga_outbox.saga_runs (started_at) WHERE definition_id IS NULL AND ended_at IS NULL;

-- Without the barrier, a reader's own function could be shown the rows of other sagas.
CREATE VIEW saga_outbox.half_messages WITH (security_barrier) AS
SELECT id, input ->> 'topic' AS topic, started_at AS prepared_at,
	(SELECT count(*)::integer FROM saga_outbox.saga_entries e WHERE e.saga_id = r.id AND e.op = 'action') AS checks,
	saga_outbox.error_or_kind(error, error_kind) AS last_error, key, needs_person
FROM saga_outbox.saga_runs r
WHERE definition_id IS NULL AND ended_at IS NULL AND plan ->> 'kind' = 'half_message' AND state IN ('running', 'stuck');
