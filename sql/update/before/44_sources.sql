
CREATE TABLE saga_outbox.source_definitions (
	id text COLLATE "C" PRIMARY KEY,
	name text NOT NULL,
	kind text NOT NULL,
	options jsonb NOT NULL,
	shown_options jsonb NOT NULL,
	privileged boolean NOT NULL,
	installation uuid NOT NULL,
	version uuid NOT NULL,
	take_over_order uuid NOT NULL
);

CREATE TABLE saga_outbox.source_progress (
	id text COLLATE "C" PRIMARY KEY,
	token uuid NOT NULL DEFAULT gen_random_uuid(),
	former_tokens uuid[] NOT NULL DEFAULT '{}',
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

CREATE TABLE saga_outbox.source_rejects (
	source text COLLATE "C",
	place bigint,
	id uuid NOT NULL,
	line bigint,
	kind text NOT NULL,
	topic text COLLATE "C",
	key text COLLATE "C",
	fields bytea[] NOT NULL,
	error text,
	rejected_at timestamptz NOT NULL,
	PRIMARY KEY (source, place)
);
CREATE INDEX source_rejects_line ON saga_outbox.source_rejects (source, line, place) WHERE line IS NOT NULL;
CREATE INDEX source_rejects_id ON saga_outbox.source_rejects (id);
ALTER TABLE saga_outbox.source_rejects ALTER fields SET STATISTICS 0;
