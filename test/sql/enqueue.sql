\set VERBOSITY terse
\pset null '(null)'

-- A transaction sees its own messages, and the id is a UUIDv7 that finds its row.
BEGIN;
SELECT outbox_enqueue('order.paid', '{"id": 42, "note": "café"}', key => '42', headers => '{"Trace": 7}') AS id \gset
SELECT topic, key, headers, payload, payload_bytes FROM saga_outbox.messages WHERE id = :'id';
SELECT :'id' ~ '^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab]' AS is_uuid_v7,
	('x' || left(replace(:'id', '-', ''), 12))::bit(48)::bigint = floor(extract(epoch FROM enqueued_at) * 1000) AS has_time
FROM saga_outbox.messages WHERE id = :'id';
SELECT outbox_wait();
ROLLBACK;
SELECT count(*) FROM saga_outbox.messages;

-- Look-ups by id use the one index, for delayed messages too.
CREATE FUNCTION pg_temp.scans_log(query text) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	RETURN plan @? '$.** ? (@."Relation Name" starts with "log_" && !exists(@."Index Cond") && !exists(@."Recheck Cond"))';
END $$;
SELECT view, pg_temp.scans_log(format('SELECT * FROM saga_outbox.%s WHERE id = %L', view, :'id')) AS by_id,
	pg_temp.scans_log(format('SELECT * FROM saga_outbox.%s WHERE key = %L', view, 'k')) AS by_key
FROM unnest('{messages,deliveries}'::text[]) view;

-- Any JSON and any bytes.
BEGIN;
SELECT count(outbox_enqueue('t', value, headers => 'null')) FROM jsonb_array_elements('[null, 1.50, "a\nb", [], {}]');
SELECT count(outbox_enqueue_bytes('t', value)) FROM unnest('{"\\x00ff", "\\x"}'::bytea[]) value;
SELECT payload, payload_bytes, headers FROM saga_outbox.messages ORDER BY saga_outbox.slot_position(id);
ROLLBACK;

-- The text that is sent is jsonb's own, for random documents.
BEGIN;
SELECT setseed(0.5);
CREATE FUNCTION pg_temp.random_text() RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(string_agg(CASE WHEN random() < 0.9 THEN 'x' ELSE chr(1 + (random() * 300)::int) END, ''), '')
	FROM generate_series(1, (random() * 40)::int) $$;
CREATE FUNCTION pg_temp.random_json(depth int) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	RETURN CASE floor(random() * CASE depth WHEN 0 THEN 4 ELSE 8 END)
		WHEN 0 THEN 'null' WHEN 1 THEN to_jsonb(random() < 0.5) WHEN 2 THEN to_jsonb(tan(random() * 3))
		WHEN 3 THEN to_jsonb(pg_temp.random_text())
		WHEN 4 THEN (SELECT coalesce(jsonb_agg(pg_temp.random_json(depth - 1)), '[]') FROM generate_series(1, (random() * 3)::int))
		ELSE (SELECT coalesce(jsonb_object_agg(pg_temp.random_text(), pg_temp.random_json(depth - 1)), '{}') FROM generate_series(1, (random() * 3)::int))
	END;
END $$;
CREATE TEMP TABLE sent AS
WITH documents AS MATERIALIZED (SELECT pg_temp.random_json(4) AS document FROM generate_series(1, 1000))
SELECT document, outbox_enqueue('t', document) AS slot FROM documents;
SELECT count(*) AS same FROM sent JOIN saga_outbox.log USING (slot) WHERE body = convert_to(document::text, 'UTF8');
ROLLBACK;

-- A dedupe key belongs to its topic.
BEGIN;
SELECT outbox_enqueue('a', '1', dedupe_key => 'k') AS first \gset
SELECT outbox_enqueue('a', '2', dedupe_key => 'k') = :'first' AS repeated,
	outbox_enqueue('b', '3', dedupe_key => 'k') = :'first' AS other_topic;
SELECT topic, payload FROM saga_outbox.messages ORDER BY 1;
ROLLBACK;

-- Only a message that is still waiting can be cancelled.
BEGIN;
SELECT outbox_enqueue('t', '1', deliver_at => now() + '1h') AS delayed, outbox_enqueue('t', '2', deliver_at => now() - interval '1h') AS due \gset
SELECT outbox_cancel(:'delayed'), outbox_cancel(:'delayed'), outbox_cancel(:'due'), outbox_cancel(gen_random_uuid());
ROLLBACK;

-- An index of the user's own is kept up to date.
BEGIN;
CREATE INDEX by_topic ON saga_outbox.log_0 (upper(topic));
SELECT outbox_enqueue('indexed', '1') IS NOT NULL AS enqueued;
SET LOCAL enable_seqscan = off;
SELECT count(*) FROM saga_outbox.log_0 WHERE upper(topic) = 'INDEXED';
ROLLBACK;

-- Each refusal, with its SQLSTATE.
CREATE FUNCTION pg_temp.try(arguments text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT outbox_enqueue(%s)', arguments);
	RAISE 'accepted';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SET saga_outbox.max_payload_size = '1kB';
\pset format unaligned
SELECT arguments, pg_temp.try(arguments) FROM unnest(ARRAY[
	$$NULL, '1'$$,
	$$'t', NULL$$,
	$$'', '1'$$,
	$$' t', '1'$$,
	$$'t.*', '1'$$,
	$$E't\n', '1'$$,
	$$'saga_outbox.alert.x', '1'$$,
	$$repeat('t', 255), '1', repeat('k', 1024)$$,
	$$repeat('t', 256), '1'$$,
	$$'t', '1', repeat('k', 1025)$$,
	$$'t', '1', ''$$,
	$$'t', '1', E'a\r\nb: c'$$,
	$$'t', to_jsonb(repeat('x', 1022))$$,
	$$'t', to_jsonb(repeat('x', 1023))$$,
	$$'t', '1e2000'$$,
	$$'t', '1', headers => '[]'$$,
	$$'t', '1', headers => '{"a b": 1}'$$,
	$$'t', '1', headers => '{"a": {}}'$$,
	$$'t', '1', headers => '{"a": "x\ny"}'$$,
	$$'t', '1', headers => jsonb_build_object('a', repeat('x', 8192))$$,
	$$'t', '1', headers => (SELECT jsonb_object_agg('h' || i, i) FROM generate_series(1, 65) i)$$,
	$$'t', '1', dedupe_key => repeat('k', 1025)$$,
	$$'t', '1', max_attempts => 0$$,
	$$'t', '1', lock_key => true$$,
	$$'t', '1', deliver_at => 'infinity'$$,
	$$'t', '1', deliver_at => now() + '2h', expires_at => now() + '1h'$$]) arguments;
SELECT outbox_enqueue_bytes('t', repeat('x', 1025)::bytea);
SELECT outbox_cancel(NULL);
BEGIN READ ONLY;
SELECT outbox_enqueue('t', '1');
ROLLBACK;
