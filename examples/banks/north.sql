-- The sending bank, which coordinates: debit an account here, then have the other bank credit one.
--
-- Usage: psql -v url=URL -f north.sql, where south.mjs serves URL.

\set ON_ERROR_STOP on
CREATE EXTENSION saga_outbox;

CREATE TABLE accounts (name text PRIMARY KEY, balance numeric NOT NULL CHECK (balance >= 0));
INSERT INTO accounts VALUES ('ada', 100);

-- These run in the coordinator's own database, exactly once, so they need no barrier.
CREATE FUNCTION debit(step jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE accounts SET balance = balance - (step #>> '{input,amount}')::numeric WHERE name = step #>> '{input,from}';
	IF NOT FOUND THEN
		RAISE 'no account is named %', step #>> '{input,from}';
	END IF;
END $$;

CREATE FUNCTION pay_back(step jsonb) RETURNS void LANGUAGE sql AS $$
	UPDATE accounts SET balance = balance + (step #>> '{input,amount}')::numeric WHERE name = step #>> '{input,from}'
$$;

-- The last step needs a compensation too: it may have happened although no answer came.
SELECT outbox_create_sink('south', 'http', jsonb_build_object('url', :'url'), topics => '{}');
SELECT saga_define('transfer', '[
	{"name": "debit",  "action": {"sql": "debit"}, "compensation": {"sql": "pay_back"}},
	{"name": "credit", "action": {"sink": "south", "path": "/credit"},
	                   "compensation": {"sink": "south", "path": "/take-back"}}
]');

SELECT saga_start('transfer', '{"from": "ada", "to": "bob", "amount": 30}', key => 'rent');
SELECT saga_start('transfer', '{"from": "ada", "to": "nobody", "amount": 20}', key => 'typo');
SELECT saga_start('transfer', '{"from": "ada", "to": "bob", "amount": 5000}', key => 'yacht');

SELECT key, saga_wait(id) FROM saga_outbox.sagas ORDER BY key;
TABLE accounts;
