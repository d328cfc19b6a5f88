\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on

SELECT outbox_create_sink('q', 'pull', '{"backoff": "1h", "max_attempts": 3}', '{q}');
SELECT outbox_create_sink('not pull', 'notify', '{"channel": "c"}', '{}');

-- These go by payloads, since ids differ from run to run.
CREATE FUNCTION put(value int, key text DEFAULT NULL) RETURNS bool
RETURN outbox_enqueue('q', to_jsonb(value), key) IS NOT NULL;
CREATE FUNCTION id_of(value int) RETURNS uuid
RETURN (SELECT id FROM saga_outbox.messages WHERE topic = 'q' AND payload = to_jsonb(value));
CREATE FUNCTION lease(wanted int DEFAULT 100) RETURNS text
RETURN (SELECT coalesce(string_agg(payload::text || '#' || attempt, ' '), 'nothing') FROM outbox_lease('q', wanted, '1h'));
CREATE FUNCTION ack(VARIADIC payloads int[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN outbox_ack('q', ARRAY(SELECT id_of(p) FROM unnest(payloads) p));
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE;
END $$;

-- What a lease returns.
SELECT lease();
SELECT outbox_enqueue('q', '{"a": "Zoë"}', 'k', '{"h": 1}') AS json_id, outbox_enqueue_bytes('q', '\x00ff') AS bytes_id \gset
SELECT id IN (:'json_id', :'bytes_id'), topic, key, headers, payload, enqueued_at <= now(), payload_bytes, attempt
FROM outbox_lease(' Q ', 2147483647, '170000000 years');
SELECT lease();
SELECT outbox_ack('q', ARRAY[:'json_id', :'bytes_id', :'json_id']::uuid[]);

-- A key's next message comes when the acknowledgement of the one before has committed.
SELECT put(1, 'a'), put(2, 'a'), put(3, 'b'), put(4), put(5);
SELECT lease(3);
SELECT lease();
BEGIN;
SELECT ack(1, 3, 4, 5);
SELECT ack(1);
SELECT lease();
COMMIT;
SELECT lease();
SELECT ack(2);
SELECT ack(2);

-- An acknowledgement that fails or is rolled back leaves the lease as it was.
SELECT put(6), put(7);
SELECT lease();
SELECT ack(6, 2);
BEGIN;
SELECT ack(6, 7);
ROLLBACK;
SELECT lease();
BEGIN;
SAVEPOINT s;
SELECT ack(6, 7);
ROLLBACK TO s;
SELECT ack(7);
RELEASE s;
COMMIT;
SELECT ack(7);
SELECT ack(6);

-- A lease that is rolled back returns at once, and the next time after the backoff.
SELECT put(8, 'a'), put(9, 'a');
BEGIN;
SAVEPOINT s;
SELECT lease();
ROLLBACK TO s;
COMMIT;
BEGIN;
SELECT lease();
ROLLBACK;
SELECT lease();
SELECT status, attempts, last_error FROM saga_outbox.deliveries WHERE id IN (id_of(8), id_of(9)) ORDER BY id;

-- Only what is leased can be refused.  The last refusal makes a dead letter, which holds its key.
SELECT outbox_retry_now('q');
SELECT answered FROM saga_outbox.sync();
SELECT outbox_nack('q', id_of(8)), outbox_nack('q', id_of(9)), outbox_nack('q', gen_random_uuid());
SELECT lease();
BEGIN;
SELECT outbox_nack('q', id_of(8), 'undone');
ROLLBACK;
BEGIN;
SELECT outbox_nack('q', id_of(8), 'no such address');
SELECT outbox_nack('q', id_of(8), 'again');
SELECT ack(8);
COMMIT;
SELECT lease();
SELECT payload, attempts, last_error FROM saga_outbox.dead_letters;
SELECT outbox_discard('q', id_of(8));
BEGIN;
SELECT lease();
SELECT ack(9), outbox_nack('q', id_of(9));
COMMIT;

-- Prepared transactions.
SELECT put(10, 'a'), put(11, 'a');
BEGIN;
SELECT lease();
SELECT ack(10);
PREPARE TRANSACTION 'regress_pull';
SELECT lease();
ROLLBACK PREPARED 'regress_pull';
BEGIN;
SELECT lease();
SELECT ack(10);
PREPARE TRANSACTION 'regress_pull';
COMMIT PREPARED 'regress_pull';
SELECT lease();
SELECT ack(11);

-- Bad calls.
SELECT outbox_lease('missing');
SELECT outbox_lease('not pull');
SELECT outbox_lease(NULL);
SELECT outbox_lease('q', 0);
SELECT outbox_lease('q', NULL);
SELECT outbox_lease('q', 1, '-1s');
SELECT outbox_ack('q', '{}'), outbox_ack('q', NULL);
SELECT outbox_ack('q', '{NULL}');
SELECT outbox_ack('q', '{00000000-0000-0000-0000-000000000000}');
SELECT outbox_nack('q', NULL);
BEGIN READ ONLY;
SELECT outbox_lease('q');
ROLLBACK;

-- The level "consume" is all that a worker needs.
CREATE ROLE regress_outbox_worker;
SELECT put(12), put(13);
SET ROLE regress_outbox_worker;
SELECT outbox_lease('q');
RESET ROLE;
SELECT saga_outbox.grant_access('regress_outbox_worker', 'consume');
SET ROLE regress_outbox_worker;
SELECT lease();
SELECT ack(12), outbox_nack('q', id_of(13));
RESET ROLE;
SELECT lease();
SELECT delivered, pending, dead, last_error FROM saga_outbox.sinks WHERE name = 'q';
SELECT (SELECT count(*) FROM saga_outbox.receipts), (SELECT count(*) FROM saga_outbox.refusals);

DROP FUNCTION put, lease, ack, id_of;
DROP OWNED BY regress_outbox_worker;
DROP ROLE regress_outbox_worker;
DROP EXTENSION saga_outbox;
SET client_min_messages = error; -- the server may not preload the library
CREATE EXTENSION saga_outbox;
RESET client_min_messages;
