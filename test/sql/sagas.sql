\set SHOW_CONTEXT never
\pset format unaligned
SET client_min_messages = warning;

CREATE SCHEMA shop;
CREATE FUNCTION shop.work(step jsonb) RETURNS text LANGUAGE sql RETURN step ->> 'step';
CREATE FUNCTION shop."Odd ""name"(step jsonb) RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION shop.many(step jsonb) RETURNS SETOF jsonb LANGUAGE sql AS 'SELECT step';
CREATE FUNCTION shop.wrong(step text) RETURNS text LANGUAGE sql RETURN step;
SELECT outbox_create_sink('web', 'http', '{"url": "http://127.0.0.1"}', '{}'),
	outbox_create_sink('bell', 'notify', '{"channel": "c"}', '{}');
SET search_path = shop, public;

-- Definitions are read as people type them, and functions are found through the caller's path.
SELECT saga_define(' Typed ', '[
	{"Name": " First ", "ACTION": {" SQL": " Work(jsonb) "}, "max attempts": "3", "refuse_on": "23"},
	{"name": 2, "action": {"sql": "shop.\"Odd \"\"name\""}, "after": "first", "pivot": "yes", "compensation": null}
]', '{"Deadline": "1 Hour"}');
RESET search_path;
SELECT saga_start('TYPED', key => 'k') AS id \gset
SELECT saga_wait(:'id');
SELECT name, version, key, state, current_step, results, error, deadline - started_at AS allowed FROM saga_outbox.sagas;
SELECT seq, step, op, outcome, attempt FROM saga_outbox.saga_log ORDER BY seq;

-- Only a change makes a new version.
SELECT saga_define('v', steps::jsonb) FROM unnest(ARRAY[
	'[{"name": "a", "action": {"signal": "go"}}]', '[ {"action": {"signal": "go"}, "name": "a"} ]',
	'[{"name": "a", "action": {"signal": "stop"}}]', '[{"name": "a", "action": {"signal": "go"}}]']) steps;

-- Each error names its step.
CREATE FUNCTION pg_temp.try(step jsonb) RETURNS text LANGUAGE plpgsql SET search_path = shop, public AS $$
BEGIN
	PERFORM saga_define('bad', jsonb_build_array('{"name": "a", "action": {"signal": "go"}, "pivot": true}'::jsonb, step));
	RAISE 'accepted';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SELECT pg_temp.try(value) FROM jsonb_array_elements('[
	"b", {"action": {"sql": "work"}}, {"name": "b"}, {"name": "A", "action": {"sql": "work"}},
	{"name": "b", "action": "work"}, {"name": "b", "action": {}}, {"name": "b", "action": {"sql": "work", "sleep": "1s"}}]');
SELECT value, pg_temp.try('{"name": "b", "action": {"sql": "work"}}' || value) FROM jsonb_array_elements('[
	{}, {"compensate": {"sql": "work"}}, {"compensation": {"sql": "missing"}},
	{"action": {"sql": "wrong"}}, {"action": {"sql": "many"}}, {"action": {"sql": "work; DROP TABLE t"}},
	{"action": {"sink": "missing"}}, {"action": {"sink": "bell"}}, {"action": {"sink": " WEB", "path": "a?b=c"}},
	{"action": {"sink": "web", "path": "/a b"}}, {"action": {"sink": "web", "path": "/../admin"}},
	{"action": {"sql": "work", "path": "/a"}}, {"action": {"sink": "web", "await_reply": true}},
	{"action": {"publish": "a.*"}}, {"action": {"publish": "saga_outbox.alert.x"}},
	{"action": {"signal": "GO"}}, {"action": {"sleep": 5}}, {"action": {"saga": "missing"}},
	{"after": ["missing"]}, {"after": ["b"]}, {"after": [{}]}, {"after": []}, {"pivot": true},
	{"timeout": "soon"}, {"max_attempts": 0}, {"refuse_on": [200]}, {"retry_on": ["unique_violation"]}]');
SELECT pg_temp.try('{"name": "b", "action": {"sql": "work"}, "when": "$.a >"}') LIKE '42601 step 2 ("b"), when: %' AS bad_path;
SELECT saga_define('bad', '[]');
SELECT saga_define('bad', '{"name": "a"}');
SELECT saga_define('bad', NULL);
SELECT saga_define('bad', '[{"name": "a", "action": {"sleep": "1s"}}]', '{"dead_line": "1h"}');
SELECT saga_define('long', jsonb_agg(jsonb_build_object('name', n, 'action', '{"sql": "shop.work"}'::jsonb))) FROM generate_series(1, 257) n;
SELECT saga_define('long', jsonb_agg(jsonb_build_object('name', n, 'action', '{"sql": "shop.work"}'::jsonb))) FROM generate_series(1, 256) n;
SELECT saga_start('long') AS long \gset
SELECT saga_wait(:'long');

-- Starting.
SELECT saga_start('typed', '{}', 'k') = :'id' AS same;
\set VERBOSITY sqlstate
SELECT saga_start('typed', '{"other": 1}', 'k');
SELECT saga_start('typed', '{"a": {"b": 100}, "c": 1}', 'n') = saga_start('typed', '{"c": 1.0, "a": {"b": 1e2}}', 'n') AS same;
SELECT saga_start('typed', '{"a": {"b": -100}, "c": 1}', 'n');
SELECT saga_start('typed', '{"a": {"b": 100, "c": 1}}', 'n');
\set VERBOSITY default
SELECT saga_start('missing');
SELECT saga_start('typed', NULL);
SELECT saga_start('typed', key => E'a\nb');
BEGIN;
SELECT saga_wait(saga_start('typed', key => 'rolled back'));
ROLLBACK;
SELECT count(*) FROM saga_outbox.sagas WHERE key = 'rolled back';

-- Calls that do not fit the saga.
SELECT saga_start('v') AS waiting \gset
SELECT saga_signal(:'waiting', 'og');
SELECT saga_signal(:'waiting', 'go', to_jsonb(repeat('x', 1024 * 1024)));
SELECT saga_reply(:'waiting', 'b', 'action', true);
SELECT saga_reply(:'waiting', 'a', 'action', true);
SELECT saga_reply(:'waiting', 'a', 'undo', true);
SELECT saga_wait('00000000-0000-0000-0000-000000000000');
SELECT saga_wait(:'waiting', '10ms');
\set VERBOSITY sqlstate
SELECT saga_retry(:'waiting');
SELECT saga_resolve(:'waiting', 'by hand');
SELECT saga_cancel(:'id');
SELECT saga_cancel(NULL);

DROP EXTENSION saga_outbox;
SET client_min_messages = error; -- the server may not preload the library
CREATE EXTENSION saga_outbox;
DROP SCHEMA shop CASCADE;
