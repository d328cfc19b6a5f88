-- What definitions, branches and half messages may be.  Nothing here is committed, so nothing runs.
\set VERBOSITY terse
\set ON_ERROR_ROLLBACK on
\pset format unaligned
\pset tuples_only on

BEGIN;
CREATE FUNCTION nothing(jsonb) RETURNS void LANGUAGE sql AS '';
SELECT outbox_create_sink('tx_web', 'http', '{"url": "http://127.0.0.1:1"}', '{}'),
	outbox_create_sink('tx_db', 'postgres', '{"conninfo": "host=127.0.0.1 port=1"}', '{}');
SELECT outbox_create_sink('tx_dtm', 'http', '{"url": "http://127.0.0.1:1", "protocol": "dtm", "format": "batch"}');

CREATE FUNCTION pg_temp.define(VARIADIC steps jsonb[]) RETURNS int LANGUAGE sql AS $$
	SELECT saga_define('tx', jsonb_agg(jsonb_build_object('name', n, 'action', '{"sql": "nothing"}'::jsonb) || step))
	FROM unnest(steps) WITH ORDINALITY s (step, n)
$$;
SELECT pg_temp.define('{"compensation": " Auto "}', '{"compensation": "auto", "undo_via": "tx_db"}');
SELECT pg_temp.define('{"compensation": "automatic"}');
SELECT pg_temp.define('{"compensation": "auto", "confirm": {"sql": "nothing"}}');
SELECT pg_temp.define('{"undo_via": "tx_db"}');
SELECT pg_temp.define('{"compensation": "auto", "undo_via": "tx_web"}');
SELECT pg_temp.define('{"compensation": "auto", "undo_via": "missing"}');
SELECT pg_temp.define('{"confirm": {"sql": "missing"}}');
SELECT pg_temp.define('{"two_phase": true}');
SELECT pg_temp.define('{"two_phase": true, "action": {"sink": "tx_web"}}');
SELECT '{"two_phase": true, "action": {"sink": "tx_db", "function": "f"}}' AS prepared \gset
SELECT pg_temp.define(:'prepared'::jsonb || '{"compensation": "auto"}');
SELECT pg_temp.define(:'prepared'::jsonb || '{"pivot": true}');
SELECT pg_temp.define('{"pivot": true}', :'prepared');
SELECT pg_temp.define(:'prepared', '{"pivot": true}');

-- Transactions
SELECT saga_begin('tx key') AS id \gset
SELECT saga_begin('tx key') = :'id', saga_begin() = :'id';
SELECT deadline - started_at FROM saga_outbox.sagas WHERE id = :'id';
SELECT saga_begin(timeout => '-1s');
SELECT saga_begin(timeout => NULL);
SELECT saga_add_branch(:'id', '{}');
SELECT saga_add_branch(:'id', '[]');
SELECT saga_add_branch(:'id', NULL);
SELECT saga_add_branch(:'id', '{"action": {"sql": "nothing"}}');
SELECT saga_add_branch(:'id', '{"confirm": {"sql": "nothing"}, "pivot": true}');
SELECT saga_add_branch(:'id', '{"confirm": {"sink": "tx_web"}}');
SELECT saga_add_branch(:'id', '{"name": "pay", "confirm": {"sql": "nothing"}}', '1') FROM generate_series(1, 2);
SELECT saga_add_branch(:'id', '{"name": "pay", "confirm": {"sql": "nothing"}}', '2');
SELECT saga_add_branch(:'id', '{"confirm": {"sql": "nothing"}, "max_attempts": 3}', 'null');
SELECT input FROM saga_outbox.sagas WHERE id = :'id';
SELECT saga_commit(NULL);
SELECT saga_commit('00000000-0000-0000-0000-000000000000');

-- Half messages
SELECT outbox_prepare('t', '1', NULL);
SELECT outbox_prepare('', '1', '{"sql": "nothing"}');
SELECT outbox_prepare('t', '1', '{"sql": "nothing"}', headers => '[]');
SELECT outbox_prepare('t', '1', '{"sql": "missing"}');
SELECT outbox_prepare('t', '1', '{"publish": "ask"}');
SELECT outbox_prepare('t', '1', '{"sleep": "1s"}');
SELECT outbox_commit('00000000-0000-0000-0000-000000000000');
SELECT outbox_prepare('t', '1', '{"sql": "nothing"}') AS message \gset
SELECT function_at - started_at FROM saga_outbox.saga_runs WHERE id = :'message';

-- Neither is taken for the other.
\set VERBOSITY sqlstate
SELECT outbox_commit(:'id');
SELECT saga_commit(:'message');
ROLLBACK;
