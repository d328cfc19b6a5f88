
-- Sources move rows here from databases that cannot load the extension: see src/source/engine.h.
-- A source's id is its name in lower case.

CREATE TABLE saga_outbox.source_definitions (
	id text COLLATE "C" PRIMARY KEY,
	name text NOT NULL,
	kind text NOT NULL,
	options jsonb NOT NULL,
	shown_options jsonb NOT NULL, -- those that are not secret
	privileged boolean NOT NULL, -- a superuser has set where it connects
	installation uuid NOT NULL,
	version uuid NOT NULL, -- new with every change
	take_over_order uuid NOT NULL -- new with every take_over; it is carried out once the progress has it
);

-- Only the leader updates it, and it outlasts the definition: see src/source/sources.h.
CREATE TABLE saga_outbox.source_progress (
	id text COLLATE "C" PRIMARY KEY,
	token uuid NOT NULL DEFAULT gen_random_uuid(),
	former_tokens uuid[] NOT NULL DEFAULT '{}', -- of the databases that this one is a copy of
	took_over uuid NOT NULL DEFAULT gen_random_uuid(),
	batch bigint NOT NULL DEFAULT 0,
	unremoved bytea,
	named_by bytea,
	may_repeat boolean NOT NULL DEFAULT false,
	taken bigint NOT NULL DEFAULT 0,
	state text NOT NULL DEFAULT 'starting',
	pending bigint NOT NULL DEFAULT 0,
	oldest_pending_at timestamptz,
	last_error text,
	last_error_at timestamptz
);
SELECT saga_outbox.compress_quickly('saga_outbox.source_progress', 'unremoved');

-- Rows that have left the other database and could not be taken in: see src/source/store.h.
CREATE TABLE saga_outbox.source_rejects (
	source text COLLATE "C",
	place bigint,
	id uuid NOT NULL,
	line bigint, -- a hash of what orders it
	kind text NOT NULL,
	topic text COLLATE "C",
	key text COLLATE "C",
	fields bytea[] NOT NULL, -- see src/source/arrival.h
	error text, -- null while it only waits
	rejected_at timestamptz NOT NULL,
	PRIMARY KEY (source, place)
);
CREATE INDEX source_rejects_line ON saga_outbox.source_rejects (source, line, place) WHERE line IS NOT NULL;
CREATE INDEX source_rejects_id ON saga_outbox.source_rejects (id);
ALTER TABLE saga_outbox.source_rejects ALTER fields SET STATISTICS 0;

-- A field that is not what it should be is why its row is here, and must not fail the view.
CREATE FUNCTION saga_outbox.field_as_json(field bytea) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN convert_from(field, 'UTF8')::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
	RETURN NULL;
END $$;

CREATE VIEW saga_outbox.source_dead_letters AS
SELECT r.id, coalesce(d.name, r.source COLLATE "default") AS source, CASE WHEN r.error IS NULL THEN 'waiting' ELSE 'dead' END AS status,
	r.kind, r.topic, r.key, p.payload, CASE WHEN p.payload IS NULL THEN r.fields[6] END AS payload_bytes,
	coalesce(saga_outbox.field_as_json(r.fields[13]), '{}') || coalesce(saga_outbox.field_as_json(r.fields[7]), '{}') AS headers,
	r.error AS last_error, r.rejected_at, r.place
FROM saga_outbox.source_rejects r LEFT JOIN saga_outbox.source_definitions d ON d.id = r.source,
	LATERAL (SELECT CASE WHEN r.fields[2] <> 'b' THEN saga_outbox.field_as_json(r.fields[6]) END) p (payload);
