
-- For sagas that a bad deploy has stranded or undone: see src/saga/repair.c.

CREATE FUNCTION @extschema@.saga_find(name text, key text) RETURNS uuid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	defined_as text;
BEGIN
	PERFORM saga_outbox.require(name IS NOT NULL, 'name'), saga_outbox.require(key IS NOT NULL, 'key');
	SELECT d.name INTO defined_as FROM saga_outbox.saga_definitions d WHERE d.lookup_name = lower(btrim(name) COLLATE "default") COLLATE "C" LIMIT 1;
	IF NOT FOUND THEN
		RAISE 'saga "%" is not defined', name USING ERRCODE = 'undefined_object', HINT = 'See saga_outbox.definitions.';
	END IF;
	RETURN (SELECT k.saga_id FROM saga_outbox.saga_keys k WHERE k.name = defined_as COLLATE "C" AND k.key = key COLLATE "C");
END $$;

CREATE FUNCTION @extschema@.saga_advance(id uuid, by interval DEFAULT NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_advance';

CREATE FUNCTION @extschema@.saga_upgrade(id uuid) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_upgrade';

CREATE FUNCTION @extschema@.saga_restart(id uuid) RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_restart';

CREATE FUNCTION @extschema@.saga_abandon(id uuid, note text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_abandon';

-- A key is kept for at least as long as its saga, so only an old snapshot can miss it.
CREATE FUNCTION saga_outbox.move_saga_key(name text, key text, old_id uuid, new_id uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
	UPDATE saga_outbox.saga_keys k SET saga_id = new_id WHERE k.name = name COLLATE "C" AND k.key = key COLLATE "C" AND k.saga_id = old_id;
	IF NOT FOUND THEN
		RAISE 'key "%" does not name saga % in this transaction''s snapshot', key, old_id USING ERRCODE = 'serialization_failure';
	END IF;
END $$;

CREATE VIEW saga_outbox.definitions AS
SELECT d.name, d.version, d.version = max(d.version) OVER (PARTITION BY d.lookup_name) AS is_newest,
	coalesce(r.count, 0) AS running, d.steps, d.options, d.owner::regrole, d.defined_at
FROM saga_outbox.saga_definitions d
	LEFT JOIN (SELECT definition_id, count(*) FROM saga_outbox.saga_runs WHERE ended_at IS NULL GROUP BY 1) r ON r.definition_id = d.id;

-- Whether some step of a stored definition, or else of a plan, goes through the sink.
CREATE FUNCTION saga_outbox.calls_sink(definition_id integer, plan jsonb, sink text) RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'saga_outbox_calls_sink';

-- A saga that is set aside may have a definition that cannot be read.
CREATE FUNCTION saga_outbox.check_no_saga_needs(sink saga_outbox.sink_definitions) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	needing bigint;
BEGIN
	WITH open AS MATERIALIZED (
		SELECT definition_id, plan, count(*) FROM saga_outbox.saga_runs WHERE ended_at IS NULL AND set_aside_from IS NULL GROUP BY 1, 2)
	SELECT sum(count) INTO needing FROM open WHERE saga_outbox.calls_sink(definition_id, plan, sink.name);
	IF needing > 0 THEN
		RAISE 'sink "%" is needed by % running saga(s)', sink.name, needing USING ERRCODE = 'object_not_in_prerequisite_state',
			HINT = 'Let them end or upgrade them, or pass force => true to let their steps fail.';
	END IF;
END $$;

-- A data exception is a refusal, but many of one kind from one step are more likely a bug, such as a bad cast.
-- Only the latest ends are read, so that a busy database's health stays quick.
CREATE FUNCTION saga_outbox.data_error_findings() RETURNS SETOF saga_outbox.finding
LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY
	WITH kinds AS (
		SELECT definition_id, error_kind, count(*)
		FROM (SELECT definition_id, error_kind, state, mailbox FROM saga_outbox.saga_runs
			WHERE ended_at > now() - interval '1 hour' ORDER BY ended_at DESC LIMIT 10000) latest
		WHERE state = 'compensated' AND error_kind LIKE '%: SQLSTATE 22___' AND (mailbox ? 'successor') IS NOT TRUE
		GROUP BY 1, 2 HAVING count(*) >= 5)
	SELECT (saga_outbox.verdict('saga_data_errors', 'none', problem,
		'If that is a bug, fix it and use saga_restart(). If it is meant, list the SQLSTATE in the step''s refuse_on. This clears after an hour.')).*
	FROM (SELECT) once LEFT JOIN (
		SELECT format('%s saga(s) named "%s" were compensated after a data error in step %s', k.count, d.name, k.error_kind)
		FROM kinds k JOIN saga_outbox.saga_definitions d ON d.id = k.definition_id
		WHERE NOT EXISTS (
			SELECT FROM jsonb_path_query(jsonb_build_array(d.steps, d.options), 'lax $.**.refuse_on[*]') code
			WHERE upper(btrim(code #>> '{}')) IN ('22', right(k.error_kind, 5)))
	) found (problem) ON true
	ORDER BY problem;
END $$;
