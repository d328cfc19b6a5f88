\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on

-- The messages since the last call.
CREATE TABLE seen (id uuid);
CREATE FUNCTION news() RETURNS SETOF text LANGUAGE sql AS $$
	WITH fresh AS (SELECT * FROM saga_outbox.messages WHERE id NOT IN (TABLE public.seen)),
	noted AS (INSERT INTO public.seen SELECT id FROM fresh)
	SELECT concat_ws(' ', topic, coalesce('<' || key || '>', 'no key'), payload ->> 'op', payload ->> 'table',
		payload -> 'before', payload -> 'after', payload ->> 'partition')
	FROM fresh ORDER BY id
$$;
CREATE SCHEMA shop;
SET search_path = shop, public;

-- Every kind of change.
CREATE TABLE orders (id int PRIMARY KEY, status text, "Note" text);
SELECT outbox_capture('orders', 'o');
INSERT INTO orders VALUES (1, 'new'), (2, 'new');
UPDATE orders SET status = 'paid' WHERE id = 1;
UPDATE orders SET status = status WHERE id = 1;
UPDATE orders SET id = 3 WHERE id = 2;
DELETE FROM orders WHERE id = 3;
SELECT news();
COPY orders (id, status) FROM stdin;
4	copied
5	copied
\.
INSERT INTO orders VALUES (4, 'upserted'), (6, 'upserted') ON CONFLICT (id) DO UPDATE SET status = excluded.status;
INSERT INTO orders VALUES (4) ON CONFLICT DO NOTHING;
SELECT news();
MERGE INTO orders USING (VALUES (4), (5), (7)) s (n) ON id = n
WHEN MATCHED AND n = 4 THEN DELETE
WHEN MATCHED THEN UPDATE SET status = 'merged'
WHEN NOT MATCHED THEN INSERT VALUES (n, 'merged');
SELECT * FROM news() n ORDER BY n;
TRUNCATE orders;
SELECT news();

-- Only what commits, as other triggers have left it.
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.status := upper(NEW.status); RETURN NEW; END';
CREATE TRIGGER shout BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION shout();
BEGIN;
INSERT INTO orders VALUES (1, 'kept');
SAVEPOINT s;
INSERT INTO orders VALUES (2, 'undone');
ROLLBACK TO s;
COMMIT;
DROP TRIGGER shout ON orders;
SET session_replication_role = replica;
UPDATE orders SET status = 'replicated';
RESET session_replication_role;
SELECT news();

-- Chosen columns.  A second call replaces the first, and another topic is another capture.
SELECT outbox_capture('orders', 'o', '{" STATUS", status}'), outbox_capture('orders', 'notes', '{Note}');
UPDATE orders SET "Note" = 'fragile';
UPDATE orders SET status = NULL;
SELECT outbox_uncapture('orders', 'notes'), outbox_uncapture('orders', 'notes');
UPDATE orders SET id = 2;
SELECT news();
ALTER TABLE orders RENAME status TO state;
DELETE FROM orders;
SELECT outbox_capture('orders', 'o');
ALTER TABLE orders DROP "Note", ADD total int DEFAULT 5, ADD double int GENERATED ALWAYS AS (id * 2) STORED;
ALTER TABLE orders RENAME TO "Old orders";
DELETE FROM "Old orders";
SELECT news();

-- Keys.
CREATE TABLE lines (line int, note text, "order" text, PRIMARY KEY ("order", line) INCLUDE (note));
CREATE TABLE words (word text PRIMARY KEY, n int DEFAULT 0);
CREATE TABLE documents (document jsonb PRIMARY KEY);
SELECT outbox_capture('lines', 'l', '{note}'), outbox_capture('words', 'w', '{n}'), outbox_capture('documents', 'd');
INSERT INTO lines VALUES (1, 'x', 'a", "b');
INSERT INTO words VALUES (' Zoë '), (''), (E'two\nlines'), (repeat('x', 1025));
INSERT INTO documents VALUES ('null'), ('{"a": [1]}'), ('1.50');
SELECT news();
SELECT encode(sha256(E'two\nlines'), 'hex');

-- Values do not depend on the session, whose settings stay as they are.
CREATE TABLE readings (at timestamptz PRIMARY KEY, days daterange, span interval, level float8, raw bytea);
SELECT outbox_capture('readings', 'r');
BEGIN;
SET LOCAL TimeZone = 'Asia/Kolkata';
SET LOCAL DateStyle = 'German';
SET LOCAL IntervalStyle = 'iso_8601';
SET LOCAL extra_float_digits = -10;
SET LOCAL bytea_output = 'escape';
INSERT INTO readings VALUES ('2024-02-03 04:05:06+00', '[2024-02-03,)', '1 day 2 hours', pi(), '\x61');
TABLE readings;
COMMIT;
SELECT news();

-- Values that are stored out of line, and the payload limit.
CREATE TABLE pages (id int PRIMARY KEY, body text);
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
SELECT outbox_capture('pages', 'pages');
INSERT INTO pages VALUES (1, repeat('x', 100000));
DELETE FROM pages;
SELECT length(payload #>> '{before,body}'), length(payload #>> '{after,body}')
FROM saga_outbox.messages WHERE topic = 'pages' ORDER BY id;
INSERT INTO pages VALUES (2, repeat('x', 17000000));
SELECT count(*) FROM news();

-- Partitions: present, later, below others, and attached with their columns in another order.
CREATE TABLE events (id int PRIMARY KEY, what text) PARTITION BY RANGE (id);
CREATE TABLE present PARTITION OF events FOR VALUES FROM (0) TO (10);
SELECT outbox_capture('events', 'e');
CREATE TABLE later PARTITION OF events FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (id);
CREATE TABLE below PARTITION OF later DEFAULT;
CREATE TABLE attached (gone int, what text, id int NOT NULL) PARTITION BY RANGE (id);
ALTER TABLE attached DROP gone;
CREATE TABLE attached_leaf PARTITION OF attached DEFAULT;
ALTER TABLE events ATTACH PARTITION attached FOR VALUES FROM (20) TO (30);
INSERT INTO events VALUES (1, 'a'), (11, 'b'), (21, 'c');
UPDATE attached_leaf SET what = 'd';
UPDATE events SET id = 22 WHERE id = 1;
SELECT news();
TRUNCATE events;
TRUNCATE present, events;
SELECT news();
TRUNCATE present;
TRUNCATE later;
TRUNCATE below, attached_leaf;
SELECT news();
BEGIN;
TRUNCATE events;
INSERT INTO events VALUES (1, 'a');
TRUNCATE present;
COMMIT;
SELECT news();

-- A detached partition is not captured until it is attached again.
ALTER TABLE events DETACH PARTITION later;
ALTER TABLE events DETACH PARTITION present CONCURRENTLY;
INSERT INTO later VALUES (11);
INSERT INTO present VALUES (1);
TRUNCATE later, present;
SELECT news();
ALTER TABLE events ATTACH PARTITION later FOR VALUES FROM (10) TO (20);
SELECT outbox_capture('events', 'e', '{what}');
INSERT INTO below VALUES (11, 'back');
TRUNCATE below;
SELECT news();
SELECT outbox_uncapture('events', 'e');
INSERT INTO events VALUES (11), (21);
TRUNCATE below, attached;
SELECT news();

-- A partition that is made with its schema.
CREATE TABLE visits (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
SELECT outbox_capture('visits', 'v');
CREATE SCHEMA annex CREATE TABLE other (n int) CREATE TABLE visits_0 PARTITION OF shop.visits FOR VALUES FROM (0) TO (10);
TRUNCATE annex.visits_0;
SELECT news();
DROP TABLE annex.visits_0, annex.other;
DROP SCHEMA annex;

-- One whose UNIQUE constraint can serve the parent's key.  A dump's settings alone hide nothing.
CREATE TABLE visits_1 (id int NOT NULL UNIQUE, n int);
ALTER TABLE visits ATTACH PARTITION visits_1 DEFAULT;
INSERT INTO visits VALUES (1);
BEGIN;
SELECT set_config('check_function_bodies', 'off', true), set_config('search_path', '', true);
INSERT INTO shop.visits VALUES (2);
UPDATE shop.visits SET n = 1 WHERE id = 1;
DELETE FROM shop.visits WHERE id = 2;
COMMIT;
SELECT news();

-- A table that has lost its key refuses changes, but for what a dump inserts.
ALTER TABLE visits DROP CONSTRAINT visits_pkey;
INSERT INTO visits VALUES (3);
SET check_function_bodies = off;
INSERT INTO visits VALUES (3);
SELECT set_config('search_path', '', false);
UPDATE shop.visits SET n = 2;
DELETE FROM shop.visits;
RESET check_function_bodies;
INSERT INTO shop.visits VALUES (3);
SET search_path = shop, public;

-- Bad calls.
CREATE TABLE keyless (n int);
CREATE VIEW a_view AS TABLE words;
CREATE TEMP TABLE passing (n int PRIMARY KEY);
SELECT outbox_capture('keyless', 't');
CREATE TABLE swappable (n int PRIMARY KEY DEFERRABLE);
SELECT outbox_capture('swappable', 't');
SELECT outbox_capture('a_view', 't');
SELECT outbox_capture('passing', 't');
SELECT outbox_capture('saga_outbox.progress', 't');
SELECT outbox_capture(NULL, 't');
SELECT outbox_capture('words', NULL);
SELECT outbox_capture('words', 'a.*');
SELECT outbox_capture('words', 'saga_outbox.t');
SELECT outbox_capture('words', 't', '{}');
SELECT outbox_capture('words', 't', '{ctid}');
SELECT outbox_capture('words', 't', '{NULL}');

-- Capturing takes the level "produce" and the TRIGGER privilege; writing takes neither.
CREATE ROLE regress_outbox_owner;
CREATE ROLE regress_outbox_writer;
GRANT ALL ON SCHEMA shop TO regress_outbox_owner, regress_outbox_writer;
SET ROLE regress_outbox_owner;
CREATE TABLE owned (id int PRIMARY KEY) PARTITION BY LIST (id);
GRANT INSERT, TRUNCATE ON owned TO regress_outbox_writer;
SELECT outbox_capture('owned', 'mine');
RESET ROLE;
SELECT saga_outbox.grant_access('regress_outbox_owner', 'produce');
SET ROLE regress_outbox_owner;
SELECT outbox_capture('words', 'theirs');
SELECT outbox_uncapture('words', 'w');
SELECT outbox_capture('owned', 'mine');
CREATE TABLE owned_1 PARTITION OF owned FOR VALUES IN (1);
TRUNCATE owned_1;
SET ROLE regress_outbox_writer;
INSERT INTO owned VALUES (1);
TRUNCATE owned;

-- A role with no access to the extension can add partitions to a table that is not captured.
CREATE TABLE theirs (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE theirs_1 PARTITION OF theirs FOR VALUES IN (1);
RESET ROLE;
SELECT news();

-- PostgreSQL copies a trigger to a new partition only for a role that may call its function.
SELECT outbox_capture('theirs', 'theirs');
SET ROLE regress_outbox_writer;
\set VERBOSITY sqlstate
CREATE TABLE theirs_2 PARTITION OF theirs FOR VALUES IN (2);
RESET ROLE;

SET client_min_messages = warning;
RESET search_path;
DROP SCHEMA shop CASCADE;
DROP FUNCTION news;
DROP TABLE seen;
DROP OWNED BY regress_outbox_owner, regress_outbox_writer;
DROP ROLE regress_outbox_owner, regress_outbox_writer;
DROP EXTENSION saga_outbox;
SET client_min_messages = error; -- the server may not preload the library
CREATE EXTENSION saga_outbox;
RESET client_min_messages;
