
CREATE SEQUENCE saga_outbox.positions MAXVALUE 281474976710654 CACHE 1;

-- The C code knows these columns by number: see src/log/row.h.
CREATE TABLE saga_outbox.log_0 (
	slot uuid NOT NULL,
	enqueued_at timestamptz NOT NULL,
	is_json boolean NOT NULL,
	topic text COLLATE "C" NOT NULL,
	key text COLLATE "C",
	body bytea NOT NULL,
	headers jsonb,
	expires_at timestamptz,
	max_attempts integer,
	delayed_id uuid,
	deliver_at timestamptz
) USING heap;

CREATE FUNCTION saga_outbox.compress_quickly(relation regclass, name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM pg_settings s WHERE s.name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
		EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', relation, name);
	END IF;
END $$;

SELECT saga_outbox.compress_quickly('saga_outbox.log_0', 'body');

DO $$
BEGIN
	FOR i IN 0..7 LOOP
		IF i > 0 THEN
			EXECUTE format('CREATE TABLE saga_outbox.log_%s (LIKE saga_outbox.log_0 INCLUDING COMPRESSION) USING heap', i);
		END IF;
		EXECUTE format('CREATE UNIQUE INDEX log_%s_slot ON saga_outbox.log_%1$s (slot saga_outbox.slot_ops)', i);
		EXECUTE format('CREATE INDEX log_%s_delayed ON saga_outbox.log_%1$s (delayed_id) WHERE delayed_id IS NOT NULL', i);
	END LOOP;

	EXECUTE 'CREATE VIEW saga_outbox.log AS ' ||
		(SELECT string_agg('TABLE saga_outbox.log_' || i, ' UNION ALL ') FROM generate_series(0, 7) i);
END $$;

-- Split in two, so that a condition on the id reaches an index either way.
CREATE VIEW saga_outbox.log_by_id AS
SELECT slot AS id, * FROM saga_outbox.log WHERE delayed_id IS NULL
UNION ALL
SELECT delayed_id, * FROM saga_outbox.log WHERE delayed_id IS NOT NULL;

-- One chunk per pass of the sequencer that found something: see src/log/chunks.h.
CREATE TABLE saga_outbox.batches (
	last_ordinal bigint PRIMARY KEY,
	lowest_open bigint NOT NULL,
	highest bigint NOT NULL,
	sequenced_at timestamptz NOT NULL,
	positions int8multirange NOT NULL
) USING heap;

-- How many messages of each topic a block of the log has: see src/log/topic_counts.h.
CREATE TABLE saga_outbox.censuses (
	last_ordinal bigint PRIMARY KEY,
	positions int8multirange NOT NULL,
	topics text[] NOT NULL,
	counts integer[] NOT NULL,
	oldest timestamptz[] NOT NULL
) USING heap;

-- At most one row: messages up to this ordinal have expired.
CREATE TABLE saga_outbox.retained (
	after bigint NOT NULL
);

-- Delayed messages until they are due.  Their log id here is their id.
CREATE TABLE saga_outbox.scheduled (
	LIKE saga_outbox.log_0 INCLUDING COMPRESSION,
	position bigint NOT NULL,
	cancelled_at timestamptz,
	PRIMARY KEY (slot)
);
CREATE INDEX scheduled_due ON saga_outbox.scheduled (deliver_at, position) WHERE cancelled_at IS NULL;
CREATE INDEX scheduled_cancelled ON saga_outbox.scheduled (cancelled_at) WHERE cancelled_at IS NOT NULL;

CREATE TABLE saga_outbox.dedupe_keys (
	topic text COLLATE "C",
	dedupe_key text COLLATE "C",
	id uuid NOT NULL,
	due_at timestamptz NOT NULL,
	PRIMARY KEY (topic, dedupe_key)
);
CREATE INDEX dedupe_keys_due ON saga_outbox.dedupe_keys (due_at);

-- Where the messages after an ordinal are, or may yet appear.
CREATE FUNCTION saga_outbox.positions_after(ordinal bigint) RETURNS int8multirange
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'saga_outbox_positions_after';

-- Where messages that commit from this moment on may appear.
CREATE FUNCTION saga_outbox.future_positions() RETURNS int8multirange
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_future_positions';

CREATE FUNCTION saga_outbox.matches(topic text, headers jsonb, topics text[], match_headers jsonb)
RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'saga_outbox_matches';

CREATE FUNCTION saga_outbox.clean_patterns(topics text[]) RETURNS text[]
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'saga_outbox_clean_patterns';

CREATE FUNCTION saga_outbox.json_payload(is_json boolean, body bytea) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN is_json THEN convert_from(body, 'UTF8')::jsonb END;

CREATE FUNCTION saga_outbox.bytes_payload(is_json boolean, body bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN NOT is_json THEN body END;
