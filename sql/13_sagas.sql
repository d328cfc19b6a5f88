
-- The C code knows the columns of these tables by number: see src/saga/.

CREATE SEQUENCE saga_outbox.definition_ids AS integer;

CREATE TABLE saga_outbox.saga_definitions (
	id integer PRIMARY KEY,
	version integer NOT NULL,
	owner saga_outbox.owner NOT NULL,
	name text NOT NULL,
	lookup_name text COLLATE "C" NOT NULL,
	steps jsonb NOT NULL,
	options jsonb NOT NULL,
	functions jsonb NOT NULL, -- from the names in the steps to names with a schema
	defined_at timestamptz NOT NULL,
	installation uuid NOT NULL
);
CREATE UNIQUE INDEX saga_definitions_name ON saga_outbox.saga_definitions (lookup_name, version);

CREATE TABLE saga_outbox.saga_runs (
	id uuid PRIMARY KEY,
	started_at timestamptz NOT NULL,
	ended_at timestamptz,
	wake_at timestamptz,
	deadline timestamptz,
	definition_id integer,
	owner saga_outbox.owner NOT NULL,
	entry_count integer NOT NULL,
	abort_wanted boolean NOT NULL,
	needs_person boolean NOT NULL, -- an index on the state would be updated by ordinary steps
	state text NOT NULL,
	current_step text,
	key text,
	steps bytea NOT NULL,
	input jsonb NOT NULL,
	results jsonb NOT NULL,
	error text,
	mailbox jsonb,
	parent_id uuid,
	parent_step integer,
	parent_op integer,
	parent_attempt integer,
	depth integer,
	headers jsonb,
	plan jsonb, -- in place of a definition, for a transaction or a half message
	set_aside_from text, -- the state in which it was found to be damaged
	last_error text, -- what holds it up, while "error" keeps why it turned back
	error_kind text, -- what anyone may see of "error", if that can quote data
	retrying boolean,
	late_from timestamptz,
	function_at timestamptz, -- when a step that runs a function is due; wake_at is for all else
	blocked_since timestamptz, -- if that step has given its executor back while it waited for a lock
	saved_at timestamptz,
	lock text,
	awaits_lock boolean, -- true or NULL
	results_apart integer, -- how many steps have their results in saga_tasks
	size_apart integer -- of those results, and of its items' results
) USING heap WITH (fillfactor = 80);
CREATE INDEX saga_runs_due ON saga_outbox.saga_runs (owner, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX saga_runs_steps ON saga_outbox.saga_runs (owner, definition_id NULLS FIRST, function_at) WHERE function_at IS NOT NULL;
CREATE INDEX saga_runs_key ON saga_outbox.saga_runs (key text_pattern_ops) WHERE key IS NOT NULL;
CREATE INDEX saga_runs_stopped ON saga_outbox.saga_runs (started_at) WHERE needs_person;
CREATE INDEX saga_runs_late ON saga_outbox.saga_runs (late_from) WHERE late_from IS NOT NULL;
CREATE INDEX saga_runs_ended ON saga_outbox.saga_runs (ended_at) WHERE ended_at IS NOT NULL;

-- Results and plans are written again as they grow, so they are compressed as quickly as the log is.
SELECT saga_outbox.compress_quickly('saga_outbox.saga_runs', name) FROM unnest('{steps, input, results, plan}'::text[]) name;

CREATE TABLE saga_outbox.saga_entries (
	saga_id uuid,
	at timestamptz NOT NULL,
	seq integer,
	attempt integer,
	step text,
	op text,
	outcome text NOT NULL,
	detail text,
	error_kind text,
	item integer,
	PRIMARY KEY (saga_id, seq)
);

CREATE TABLE saga_outbox.saga_mail (
	saga_id uuid NOT NULL,
	sent_at timestamptz NOT NULL,
	owner saga_outbox.owner NOT NULL,
	step integer NOT NULL,
	op integer NOT NULL,
	attempt integer NOT NULL,
	retry_after bigint NOT NULL, -- durations are in microseconds
	backoff bigint NOT NULL,
	max_backoff bigint NOT NULL,
	max_attempts integer NOT NULL,
	maybe_acted boolean NOT NULL,
	unrecorded boolean NOT NULL,
	kind text NOT NULL,
	code text,
	detail text,
	result jsonb,
	answer bytea,
	error_kind text,
	news text, -- if it is about the attempt's message, and is no answer
	message uuid,
	definition_id integer -- of a signal or a reply: see src/saga/forwarding.h
);
CREATE INDEX saga_mail_due ON saga_outbox.saga_mail (owner, sent_at);
CREATE INDEX saga_mail_saga ON saga_outbox.saga_mail (saga_id, sent_at);

-- A key outlives its saga's history, and then tells how the saga ended.
CREATE TABLE saga_outbox.saga_keys (
	saga_id uuid NOT NULL,
	input_digest bytea NOT NULL, -- empty once the input has been erased
	ended_at timestamptz,
	name text COLLATE "C",
	key text COLLATE "C",
	state text,
	PRIMARY KEY (name, key)
);
CREATE INDEX saga_keys_forgotten ON saga_outbox.saga_keys (saga_id) WHERE ended_at IS NOT NULL;
CREATE INDEX saga_keys_ended ON saga_outbox.saga_keys (ended_at) WHERE ended_at IS NOT NULL;

CREATE FUNCTION saga_outbox.store_definition(
	name text, lookup_name text, steps jsonb, options jsonb, functions jsonb, owner oid)
RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	latest saga_outbox.saga_definitions;
BEGIN
	PERFORM saga_outbox.prepare_installation();

	-- Whoever defines the saga of a missing role again has chosen its new owner.
	PERFORM saga_outbox.move_sagas(array_agg(d.owner::oid), owner, lookup_name) FROM saga_outbox.saga_definitions d
	WHERE d.lookup_name = lookup_name COLLATE "C" AND NOT EXISTS (SELECT FROM pg_roles WHERE oid = d.owner) HAVING count(*) > 0;

	-- Many instances of an application may define it at once.
	LOOP
		SELECT * INTO latest FROM saga_outbox.saga_definitions d
		WHERE d.lookup_name = lookup_name COLLATE "C" ORDER BY d.version DESC LIMIT 1;
		IF (latest.steps, latest.options, latest.functions, latest.owner::oid) = (steps, options, functions, owner) THEN
			RETURN latest.version;
		END IF;
		INSERT INTO saga_outbox.saga_definitions
		SELECT saga_outbox.next_value('saga_outbox.definition_ids'), coalesce(latest.version, 0) + 1, owner,
			coalesce(latest.name, name), lookup_name, steps, options, functions, now(), i.id
		FROM saga_outbox.installation i
		ON CONFLICT DO NOTHING;
		IF FOUND THEN
			RETURN coalesce(latest.version, 0) + 1;
		END IF;
	END LOOP;
END $$;

-- Returns the id of the saga that owns the key.  A rival that has not committed is waited for.
CREATE FUNCTION saga_outbox.claim_saga_key(name text, key text, saga_id uuid, input_digest bytea)
RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	first saga_outbox.saga_keys;
BEGIN
	LOOP
		INSERT INTO saga_outbox.saga_keys VALUES (saga_id, input_digest, NULL, name, key) ON CONFLICT DO NOTHING;
		IF FOUND THEN
			RETURN saga_id;
		END IF;
		SELECT * INTO first FROM saga_outbox.saga_keys k WHERE k.name = name COLLATE "C" AND k.key = key COLLATE "C";
		CONTINUE WHEN NOT FOUND;
		IF first.input_digest NOT IN (input_digest, '') THEN
			RAISE 'saga "%" was started with key "%" and another input', name, key USING
				ERRCODE = 'unique_violation', DETAIL = format('That saga has id %s.', first.saga_id),
				HINT = 'Pass the same input to get that saga, or another key to start a new one.';
		END IF;
		RETURN first.saga_id;
	END LOOP;
END $$;

CREATE FUNCTION saga_outbox.forgotten_state(id uuid) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	final text := (SELECT state FROM saga_outbox.saga_keys WHERE saga_id = id AND ended_at IS NOT NULL);
BEGIN
	IF final IS NULL THEN
		RAISE 'saga % does not exist', id USING ERRCODE = 'undefined_object',
			HINT = 'Its transaction may not have committed, or it ended before saga_outbox.retention.';
	END IF;
	RETURN final;
END $$;

CREATE FUNCTION @extschema@.saga_define(name text, steps jsonb, options jsonb DEFAULT '{}') RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_define';

CREATE FUNCTION @extschema@.saga_start(
	name text, input jsonb DEFAULT '{}', key text DEFAULT NULL, headers jsonb DEFAULT NULL)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_start';

-- Dumps and grants name the signature above, so it has to stay.  With "name text" here too, a call that has no lock
-- would be ambiguous.  PostgreSQL prefers text to any other string type, so such calls go to the one above.
CREATE FUNCTION @extschema@.saga_start(
	name bpchar, input jsonb DEFAULT '{}', key text DEFAULT NULL, headers jsonb DEFAULT NULL, lock text DEFAULT NULL)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_start';

CREATE FUNCTION @extschema@.saga_wait(id uuid, timeout interval DEFAULT '30s') RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_wait';

CREATE FUNCTION @extschema@.saga_signal(id uuid, name text, data jsonb DEFAULT '{}') RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_signal';

CREATE FUNCTION @extschema@.saga_reply(id uuid, step text, op text, ok boolean, result jsonb DEFAULT '{}')
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_reply';

CREATE FUNCTION @extschema@.saga_cancel(id uuid, reason text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_cancel';

CREATE FUNCTION @extschema@.saga_retry(id uuid) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_retry';

CREATE FUNCTION @extschema@.saga_resolve(id uuid, note text, result jsonb DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_saga_resolve';

CREATE VIEW saga_outbox.sagas AS
SELECT r.id, coalesce(d.name, r.plan ->> 'kind') AS name, d.version, r.key, r.state, r.current_step,
	CASE WHEN r.plan ? 'apart' AND r.input <> 'null' THEN r.input || (
		SELECT jsonb_object_agg(t.name, t.input) FROM saga_outbox.saga_tasks t WHERE t.saga_id = r.id) ELSE r.input END AS input,
	CASE WHEN r.results_apart IS NULL THEN r.results ELSE r.results || (
		SELECT coalesce(jsonb_object_agg(t.name, t.result), '{}') FROM saga_outbox.saga_tasks t
		WHERE t.saga_id = r.id AND t.task < 256 AND t.name IS NOT NULL) END AS results,
	coalesce(r.error || '; ' || r.last_error, r.error, r.last_error) AS error,
	r.started_at, r.ended_at, r.deadline, r.parent_id, r.owner::regrole, r.needs_person, least(r.wake_at, r.function_at) AS next_at,
	r.lock, CASE WHEN r.awaits_lock THEN (
		SELECT nullif(q.saga_id, r.id) FROM saga_outbox.lock_queues q WHERE q.lock = r.lock COLLATE "C" ORDER BY q.place LIMIT 1) END AS waiting_for
FROM saga_outbox.saga_runs r LEFT JOIN saga_outbox.saga_definitions d ON d.id = r.definition_id;

CREATE VIEW saga_outbox.saga_log AS
SELECT saga_id, seq, step, op, outcome, detail, at, attempt, item AS index FROM saga_outbox.saga_entries;
