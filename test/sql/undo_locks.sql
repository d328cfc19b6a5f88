-- Automatic undo's locks and decisions, and what others do between a change and its rollback.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA undo_locks;
SET search_path = undo_locks, public;
\set ECHO none
\i test/lib/undo.sql
\set ECHO all

CREATE FUNCTION gid(n int) RETURNS uuid LANGUAGE sql RETURN lpad(n::text, 32, '0')::uuid;
CREATE FUNCTION change(n int, statement text, branch text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM undo_join(gid(n), branch);
	EXECUTE statement;
END $$;
CREATE TABLE items (id int PRIMARY KEY, n int CHECK (n >= 0), code int UNIQUE);
INSERT INTO items SELECT i, 10 * i, i FROM generate_series(1, 4) i;
CREATE VIEW state AS SELECT string_agg(i::text, ' ' ORDER BY id), (SELECT count(*) FROM saga_outbox.undo_log) AS images FROM items i;

-- What can be tracked
CREATE TABLE keyless (n int);
SELECT undo_track('keyless');
SELECT undo_track('state');
SELECT undo_track('saga_outbox.inbox');
SELECT undo_track(NULL);
SELECT undo_join(NULL);
SELECT undo_rollback(NULL);
SELECT undo_untrack('items');
SELECT track('items', 'items');

-- An untracked table has no trigger and no images.
SELECT change(100, 'INSERT INTO keyless VALUES (1)');
SELECT count(*) FROM saga_outbox.undo_log;

-- Every kind of change locks its row against every kind of writer, and against no reader.
SELECT change(101, 'UPDATE items SET n = 11 WHERE id = 1; DELETE FROM items WHERE id = 2;
	UPDATE items SET id = 30 WHERE id = 3; INSERT INTO items VALUES (5)');
UPDATE items SET n = 0 WHERE id = 1;
\echo :SQLSTATE
INSERT INTO items VALUES (2);
INSERT INTO items VALUES (3);
DELETE FROM items WHERE id = 30;
INSERT INTO items VALUES (5) ON CONFLICT (id) DO UPDATE SET n = 0;
UPDATE items SET id = 2 WHERE id = 4;
SELECT change(102, 'DELETE FROM items WHERE id = 5');
TRUNCATE items;
SELECT undo_untrack('items');
UPDATE items SET n = 41 WHERE id = 4;
TABLE state;
SELECT undo_rollback(gid(101));
TABLE state;

-- A decision can be repeated, not reversed, and keeps late branches out, even if it came first.
SELECT undo_rollback(gid(101));
SELECT undo_commit(gid(101));
SELECT change(101, 'DELETE FROM items');
SELECT undo_rollback(gid(103));
SELECT change(103, 'DELETE FROM items');
SELECT change(104, 'UPDATE items SET n = 40 WHERE id = 4');
SELECT undo_commit(gid(104)), undo_commit(gid(104));
SELECT undo_rollback(gid(104));
SELECT undo_join(gid(104));
SELECT undo_join(gid(105)), undo_join(gid(106));
SELECT change(105, 'TRUNCATE items');
TABLE state;

-- Branches
SELECT change(107, 'UPDATE items SET n = 1 WHERE id = 1', 'a');
SELECT change(107, 'UPDATE items SET n = 2 WHERE id <= 2', 'b');
SELECT change(107, 'UPDATE items SET n = 3 WHERE id <= 3', 'c');
SELECT undo_rollback(gid(107), 'idle');
TABLE state;
SELECT undo_rollback(gid(107), 'b');
TABLE state;
SELECT undo_rollback(gid(107), 'a');
TABLE state;

-- A foreign change stops all of the rollback, until the row is repaired or the images are dropped.
SELECT change(108, 'UPDATE items SET n = n + 1');
SET session_replication_role = replica;
UPDATE items SET n = 99 WHERE id = 2;
RESET session_replication_role;
SELECT undo_rollback(gid(108));
TABLE state;
SET session_replication_role = replica;
UPDATE items SET n = 21 WHERE id = 2;
RESET session_replication_role;
SELECT undo_rollback(gid(108));
SELECT change(109, 'DELETE FROM items WHERE id = 4');
SET session_replication_role = replica;
INSERT INTO items VALUES (4, 44, 4);
RESET session_replication_role;
SELECT undo_rollback(gid(109));
SELECT undo_forget(gid(109));
TABLE state;

-- Others take a unique value, or refer to a new row.  Their rows are never deleted for it.
SELECT change(110, 'UPDATE items SET code = 9 WHERE id = 1; INSERT INTO items VALUES (6)');
CREATE TABLE refs (item int REFERENCES items ON DELETE CASCADE);
INSERT INTO refs VALUES (6);
INSERT INTO items VALUES (7, 0, 1);
SELECT undo_rollback(gid(110));
DELETE FROM items WHERE id = 7;
SELECT undo_rollback(gid(110));
TABLE refs;
DROP TABLE refs;
SELECT undo_rollback(gid(110));
TABLE state;

-- So it is with a key that is equal to a locked one, but spelled differently.
CREATE TABLE sizes (size numeric PRIMARY KEY);
INSERT INTO sizes VALUES (1.0);
SELECT track('sizes');
SELECT change(111, 'DELETE FROM sizes');
INSERT INTO sizes VALUES (1.00);
SELECT undo_rollback(gid(111));
DELETE FROM sizes;
SELECT undo_rollback(gid(111));
TABLE sizes;

-- Changes to the table
SELECT change(112, 'UPDATE items SET n = 0 WHERE id = 1; DELETE FROM items WHERE id = 2; DELETE FROM sizes');
DROP TABLE sizes;
ALTER TABLE items RENAME n TO m;

-- A rollback notices what gets past those rules.
ALTER EVENT TRIGGER saga_outbox_ddl_end DISABLE;
BEGIN;
DROP TABLE sizes;
SELECT undo_rollback(gid(112));
ROLLBACK;
BEGIN;
ALTER TABLE items RENAME n TO m;
SELECT undo_rollback(gid(112));
ROLLBACK;
BEGIN;
ALTER TABLE items DROP code;
SELECT undo_rollback(gid(112));
ROLLBACK;
BEGIN;
ALTER TABLE items ALTER n TYPE numeric(5, 1);
SELECT undo_rollback(gid(112));
ROLLBACK;
BEGIN;
ALTER TABLE items ADD CHECK (n <> 20);
SELECT undo_rollback(gid(112));
ROLLBACK;
ALTER TABLE items ADD added text NOT NULL DEFAULT 'new', ALTER code TYPE bigint;
ALTER TABLE items RENAME TO renamed;
SELECT undo_rollback(gid(112));
ALTER TABLE renamed RENAME TO items;
ALTER TABLE items DROP added;
ALTER EVENT TRIGGER saga_outbox_ddl_end ENABLE ALWAYS;
TABLE state;

-- Capture sees the rollback.
SELECT outbox_capture('items', 'undo_locks');
SELECT change(113, 'UPDATE items SET n = 0 WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (8)');
SELECT undo_rollback(gid(113));
SELECT payload - 'xid' - 'at' FROM saga_outbox.messages WHERE topic LIKE 'undo\_locks%' ORDER BY id;
SELECT outbox_uncapture('items', 'undo_locks');

-- Ordinary roles.  A writer needs no access to the extension, and a rollback none to the table.
CREATE ROLE regress_owner;
CREATE ROLE regress_writer;
CREATE ROLE regress_decider;
SELECT saga_outbox.grant_access('regress_owner', 'produce'), saga_outbox.grant_access('regress_decider', 'consume');
GRANT ALL ON SCHEMA undo_locks TO PUBLIC;
REVOKE ALL ON items FROM PUBLIC;
SET ROLE regress_owner;
SELECT undo_track('items');
CREATE FUNCTION tell() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'checked as %', current_user; RETURN true; END $$;
CREATE TABLE own (id int PRIMARY KEY CHECK (tell()));
REVOKE ALL ON own FROM PUBLIC;
GRANT ALL ON own TO regress_writer;
SELECT undo_track('own');
SET ROLE regress_writer;
INSERT INTO own VALUES (1);
SELECT undo_join(gid(114));
SET ROLE regress_owner;
SELECT change(114, 'DELETE FROM own');
SELECT undo_rollback(gid(114));
SET ROLE regress_writer;
INSERT INTO own VALUES (1);
SET ROLE regress_decider;
SELECT undo_forget(gid(114));
SELECT undo_rollback(gid(114));
SET ROLE regress_owner;
TABLE own;
SELECT undo_untrack('own');
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'own'::regclass;
RESET ROLE;
DROP OWNED BY regress_owner, regress_writer, regress_decider;
DROP ROLE regress_owner, regress_writer, regress_decider;

SET client_min_messages = warning;
DROP SCHEMA undo_locks CASCADE;
