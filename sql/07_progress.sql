
-- A row for each share of a sink, written by its dispatcher: see progress.h and assign.h in src/delivery.
CREATE TABLE saga_outbox.progress (
	sink_id integer,
	dispatcher integer DEFAULT 0,
	released boolean NOT NULL DEFAULT true, -- it waits to be assigned
	lanes bigint NOT NULL DEFAULT -1, -- a bit for each: see src/log/lanes.h
	ordinal bigint NOT NULL,
	ahead bigint[] CHECK (cardinality(ahead) = 64), -- each lane's own ordinal, while any is higher than that
	unsettled int8multirange NOT NULL DEFAULT '{}',
	delivered bigint NOT NULL DEFAULT 0,
	state text NOT NULL DEFAULT 'active',
	retry_at timestamptz,
	last_error text,
	last_error_at timestamptz,
	down_alerted boolean NOT NULL DEFAULT false,
	backlog_alerted boolean NOT NULL DEFAULT false,
	error_kind text, -- see kind_of()
	PRIMARY KEY (sink_id, dispatcher)
) WITH (fillfactor = 50);

-- It can have thousands of ranges, and is saved ten times a second.
SELECT saga_outbox.compress_quickly('saga_outbox.progress', 'unsettled');

-- Messages that a SQL sink has run, or a consumer has acknowledged, until progress has passed them.
CREATE TABLE saga_outbox.receipts (
	id uuid,
	sink_id integer,
	others uuid[], -- acknowledged with it
	PRIMARY KEY (id, sink_id)
);

CREATE FUNCTION saga_outbox.in_lanes(slot uuid, key text, lanes bigint) RETURNS boolean
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_in_lanes';

-- How far a share's lanes have come, for each set of them that is level.
CREATE FUNCTION saga_outbox.lane_cursors(share saga_outbox.progress, OUT lanes bigint, OUT ordinal bigint) RETURNS SETOF record
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 1 AS $$
BEGIN
	IF share.ahead IS NULL THEN
		lanes := share.lanes;
		ordinal := share.ordinal;
		RETURN NEXT;
	ELSE
		RETURN QUERY
		SELECT bit_or(1::bigint << lane), greatest(share.ordinal, share.ahead[lane + 1])
		FROM generate_series(0, 63) lane WHERE share.lanes & (1::bigint << lane) <> 0 GROUP BY 2;
	END IF;
END $$;

-- The positions that each sink has yet to settle or park.  Each of its lanes is in exactly one row.
CREATE VIEW saga_outbox.unread AS
SELECT sink_id, c.lanes, c.ordinal, unsettled + saga_outbox.positions_after(c.ordinal) AS positions, state, retry_at, last_error,
	error_kind
FROM saga_outbox.progress p, saga_outbox.lane_cursors(p) c;

-- A function's error message or a consumer's can quote the payload, so some readers get only its kind.
-- Version 0.1.0 stored no kind, and ended such an error with a SQLSTATE, which this finds.
CREATE FUNCTION saga_outbox.error_code(error text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_error_code';

CREATE FUNCTION saga_outbox.kind_of(error text, kind text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN error IS NOT NULL THEN coalesce(kind, saga_outbox.error_code(error)) END;
