\set VERBOSITY terse

-- PUBLIC has nothing, whatever the default privileges say.
DROP EXTENSION saga_outbox;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC;

-- A schema in which someone has made objects is refused.
CREATE SCHEMA saga_outbox CREATE TABLE planted ();
CREATE EXTENSION saga_outbox;
DROP TABLE saga_outbox.planted;

CREATE SCHEMA "Odd schema";
SET client_min_messages = error;
CREATE EXTENSION saga_outbox SCHEMA "Odd schema";
RESET client_min_messages;
CREATE ROLE regress_outbox_user;
SELECT count(*) > 0 AS any_function, count(*) FILTER (WHERE has_function_privilege('regress_outbox_user', oid, 'EXECUTE')) AS callable,
	count(*) FILTER (WHERE prosecdef AND proconfig[1] IS DISTINCT FROM 'search_path=pg_catalog, pg_temp') AS unsafe_definers
FROM pg_proc WHERE pronamespace IN ('saga_outbox'::regnamespace, '"Odd schema"'::regnamespace);
SELECT count(*) AS readable FROM pg_class
WHERE relnamespace = 'saga_outbox'::regnamespace AND has_table_privilege('regress_outbox_user', oid, 'SELECT, INSERT, UPDATE, DELETE');

-- EXECUTE on a function is all that it takes to use it.
SET search_path = "Odd schema";
GRANT EXECUTE ON FUNCTION outbox_enqueue, outbox_cancel, outbox_create_sink, outbox_wait, outbox_read TO regress_outbox_user;
SET ROLE regress_outbox_user;
SELECT outbox_create_sink('s', 'notify', '{"channel": "c"}');
SELECT outbox_enqueue('t', '1', dedupe_key => 'k') IS NOT NULL AS enqueued,
	outbox_cancel(outbox_enqueue('t', '2', deliver_at => now() + '1h')) AS cancelled;
SELECT outbox_wait();
SELECT payload FROM outbox_read();
SELECT outbox_enqueue_bytes('t', 'x');
SELECT * FROM saga_outbox.messages;
SELECT outbox_create_sink('h', 'http', '{"url": "https://127.0.0.1", "ca_file": "PG_VERSION"}');
RESET ROLE;

-- What each level may do.
CREATE FUNCTION pg_temp.allowed(level text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	query text;
	allowed text[];
BEGIN
	DROP OWNED BY regress_outbox_user;
	GRANT USAGE ON SCHEMA "Odd schema" TO regress_outbox_user;
	PERFORM saga_outbox.grant_access('regress_outbox_user', level);
	SET LOCAL ROLE regress_outbox_user;
	FOREACH query IN ARRAY ARRAY[
		'outbox_read()', 'saga_outbox.messages', 'saga_outbox.dead_letters', 'saga_outbox.deliveries',
		'saga_outbox.sinks', 'saga_outbox.health', 'saga_outbox.sink_definitions',
		$q$outbox_enqueue('t', '1')$q$, $q$outbox_retry_now('s')$q$]
	LOOP
		BEGIN
			EXECUTE 'SELECT * FROM ' || query;
			allowed := allowed || substring(query FROM '(\w+)(?:\(|$)');
		EXCEPTION WHEN insufficient_privilege THEN
		END;
	END LOOP;
	RESET ROLE;
	RETURN allowed;
END $$;
\pset format unaligned
SELECT level, pg_temp.allowed(level) FROM unnest('{produce,consume,monitor," Admin"}'::text[]) level;
SELECT saga_outbox.grant_access('regress_outbox_user', 'root');

-- The functions that a monitor's views need take any input.
SELECT saga_outbox.matches(NULL, NULL, NULL, NULL) IS NULL AS unknown, saga_outbox.matches('t', '{"a": {}}', '{*}', '{"a": 1}');

-- Undo images show only what their reader could select.
RESET search_path;
CREATE SCHEMA hidden;
ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM PUBLIC;
REVOKE ALL ON SCHEMA hidden FROM PUBLIC;
CREATE TABLE readable (id int PRIMARY KEY);
CREATE TABLE closed (id int PRIMARY KEY);
CREATE TABLE one_column (id int PRIMARY KEY, n int);
CREATE TABLE filtered (id int PRIMARY KEY);
CREATE TABLE hidden.inside (id int PRIMARY KEY);
CREATE TABLE parent (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parent DEFAULT;
ALTER TABLE filtered ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON readable, filtered, hidden.inside, parent TO regress_outbox_user;
GRANT SELECT (id) ON one_column TO regress_outbox_user;
DO $$
DECLARE
	name regclass;
BEGIN
	PERFORM "Odd schema".undo_join(gen_random_uuid());
	FOREACH name IN ARRAY '{readable, closed, one_column, filtered, hidden.inside, parent}'::regclass[] LOOP
		EXECUTE format('SELECT "Odd schema".undo_track(%L); INSERT INTO %1$s VALUES (1)', name);
	END LOOP;
END $$;
SELECT count(*) FROM saga_outbox.undo_log;
SET ROLE regress_outbox_user;
SELECT relation, after FROM saga_outbox.undo_log ORDER BY seq;
RESET ROLE;
TRUNCATE saga_outbox.undo_images;
DROP TABLE readable, closed, one_column, filtered, hidden.inside, parent;
DROP SCHEMA hidden;

DROP EXTENSION saga_outbox;
DROP OWNED BY regress_outbox_user;
DROP ROLE regress_outbox_user;
SET client_min_messages = error; -- the server may not preload the library
CREATE EXTENSION saga_outbox;
RESET client_min_messages;
