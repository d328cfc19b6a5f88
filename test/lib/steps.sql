-- Functions for saga steps and SQL sinks.  Each records its call, and then runs a statement that
-- the test passes in, with its own argument as $1.

CREATE TABLE effects (n bigserial, saga_id uuid, label text, argument jsonb, who name DEFAULT current_user);
CREATE INDEX ON effects (saga_id);
CREATE TABLE handled (n bigserial, topic text, key text, value int, envelope jsonb, who name DEFAULT current_user);
CREATE TABLE broken (what text);
GRANT ALL ON effects, effects_n_seq, handled, handled_n_seq, broken TO PUBLIC;

-- The action of step "a" has the label "a", and its compensation "-a".
CREATE FUNCTION label(step text, op text) RETURNS text LANGUAGE sql
RETURN CASE op WHEN 'compensation' THEN '-' ELSE '' END || step;

-- The statement is in the saga's input, under the label.
CREATE FUNCTION act(argument jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	label text := public.label(argument ->> 'step', argument ->> 'op');
BEGIN
	INSERT INTO public.effects (saga_id, label, argument) VALUES ((argument ->> 'saga_id')::uuid, label, argument);
	EXECUTE coalesce(argument -> 'input' ->> label, '') USING argument;
	RETURN to_jsonb('did ' || label);
END $$;

-- The statement is the message's header "run".
CREATE FUNCTION handle(envelope jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO public.handled (topic, key, value, envelope)
	VALUES (envelope ->> 'topic', envelope ->> 'key', (envelope -> 'payload')::int, envelope);
	EXECUTE coalesce(envelope #>> '{headers,run}', '') USING envelope;
END $$;

CREATE FUNCTION fail(code text DEFAULT 'P0001') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	RAISE 'failed on purpose' USING ERRCODE = code;
END $$;

-- Blocks while a test keeps the gate closed.
CREATE FUNCTION gate() RETURNS void LANGUAGE sql RETURN pg_advisory_xact_lock_shared(1);
