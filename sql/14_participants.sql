
-- For those who receive messages and saga steps.  It all joins the caller's transaction.

CREATE TABLE saga_outbox.inbox (
	claimed_at timestamptz NOT NULL,
	consumer text COLLATE "C",
	key text COLLATE "C",
	PRIMARY KEY (consumer, key)
);
CREATE INDEX inbox_claimed ON saga_outbox.inbox (claimed_at);

-- One row per branch, so that racing operations queue for one lock and cannot deadlock.
CREATE TABLE saga_outbox.barriers (
	changed_at timestamptz NOT NULL,
	gid text COLLATE "C",
	branch text COLLATE "C",
	last_op text NOT NULL,
	results jsonb, -- by op
	PRIMARY KEY (gid, branch)
);
CREATE INDEX barriers_changed ON saga_outbox.barriers (changed_at);

CREATE FUNCTION saga_outbox.refuse_key(value text, name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM saga_outbox.require(value IS NOT NULL, name);
	IF value = '' THEN
		RAISE '% cannot be empty', name USING ERRCODE = 'invalid_parameter_value';
	END IF;
	RAISE '% is longer than 1024 bytes', name USING ERRCODE = 'program_limit_exceeded';
END $$;

CREATE FUNCTION saga_outbox.check_key(value text, name text) RETURNS boolean
LANGUAGE sql
RETURN CASE WHEN octet_length(value) BETWEEN 1 AND 1024 THEN true ELSE saga_outbox.refuse_key(value, name) IS NULL END;

CREATE FUNCTION @extschema@.inbox_claim(consumer text, key text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	INSERT INTO saga_outbox.inbox
	SELECT clock_timestamp(), consumer, key
	WHERE saga_outbox.check_key(consumer, 'consumer') AND saga_outbox.check_key(key, 'key') AND saga_outbox.commit_together()
	ON CONFLICT DO NOTHING;
	RETURN FOUND;
END $$;

CREATE FUNCTION saga_outbox.barrier_op(op text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
	CASE lower(btrim(op))
	WHEN 'action', 'try' THEN
		RETURN 'action';
	WHEN 'compensation', 'compensate', 'cancel' THEN
		RETURN 'compensation';
	WHEN 'confirm' THEN
		RETURN 'confirm';
	ELSE
		PERFORM saga_outbox.require(op IS NOT NULL, 'op');
		RAISE 'unknown op "%"', op USING ERRCODE = 'invalid_parameter_value',
			HINT = 'Use one of "action", "confirm", "compensation", "try", "cancel", "compensate".';
	END CASE;
END $$;

CREATE FUNCTION @extschema@.saga_barrier(gid text, branch text, op text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	wanted text := saga_outbox.barrier_op(op);
	valid boolean := saga_outbox.check_key(gid, 'gid') AND saga_outbox.check_key(branch, 'branch') AND saga_outbox.commit_together();
	previous text;
BEGIN
	-- A compensation that comes first leaves its mark, which keeps a late action out.
	IF wanted <> 'confirm' THEN
		INSERT INTO saga_outbox.barriers VALUES (clock_timestamp(), gid, branch, wanted) ON CONFLICT DO NOTHING;
		IF FOUND OR wanted = 'action' THEN
			RETURN FOUND AND wanted = 'action';
		END IF;
	END IF;

	SELECT b.last_op INTO previous FROM saga_outbox.barriers b
	WHERE b.gid = gid COLLATE "C" AND b.branch = branch COLLATE "C" FOR UPDATE;
	IF previous = wanted THEN
		RETURN false;
	ELSIF previous IS DISTINCT FROM 'action' THEN
		RAISE 'a % cannot follow %', wanted, coalesce('a ' || previous, 'no action') USING
			ERRCODE = 'object_not_in_prerequisite_state', DETAIL = format('It is for branch "%s" of "%s".', branch, gid);
	END IF;
	UPDATE saga_outbox.barriers b SET last_op = wanted, changed_at = clock_timestamp()
	WHERE b.gid = gid COLLATE "C" AND b.branch = branch COLLATE "C";
	RETURN true;
END $$;

-- Returns the first result that was stored for the operation, or NULL.
CREATE FUNCTION @extschema@.saga_barrier_result(gid text, branch text, op text, result jsonb DEFAULT NULL)
RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	wanted text := saga_outbox.barrier_op(op);
	stored jsonb;
BEGIN
	UPDATE saga_outbox.barriers b SET results = jsonb_build_object(wanted, result) || coalesce(b.results, '{}')
	WHERE b.gid = gid COLLATE "C" AND b.branch = branch COLLATE "C" AND result IS NOT NULL AND saga_outbox.commit_together();
	SELECT b.results -> wanted INTO stored FROM saga_outbox.barriers b
	WHERE b.gid = gid COLLATE "C" AND b.branch = branch COLLATE "C";
	IF NOT FOUND THEN
		RAISE 'saga_barrier() has not been called for this branch' USING ERRCODE = 'object_not_in_prerequisite_state';
	END IF;
	RETURN stored;
END $$;
