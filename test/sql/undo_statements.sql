-- Automatic undo puts back what any kind of statement has done.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA undo_statements;
SET search_path = undo_statements, public;
\set ECHO none
\i test/lib/undo.sql
\set ECHO all

CREATE TABLE items (id int PRIMARY KEY, n int, code int UNIQUE);
INSERT INTO items SELECT i, 10 * i, i FROM generate_series(1, 5) i;
CREATE TABLE changes (id int PRIMARY KEY, delta int);
INSERT INTO changes VALUES (1, 5), (2, 0), (9, 9);
SELECT track('items', 'changes');

CALL undo('INSERT INTO items VALUES (6, 0)', 'UPDATE items SET n = 1 WHERE id = 6', 'UPDATE items SET n = 2 WHERE id = 6');
CALL undo('DELETE FROM items', 'INSERT INTO items VALUES (1, NULL, 2)');
CALL undo('UPDATE items SET n = n');
CALL undo('UPDATE items i SET n = n + delta FROM changes c WHERE c.id = i.id');
CALL undo('DELETE FROM items i USING changes c WHERE c.id = i.id');
CALL undo('INSERT INTO items TABLE changes ON CONFLICT (id) DO UPDATE SET n = items.n + excluded.n');
CALL undo('MERGE INTO items i USING changes c ON c.id = i.id WHEN MATCHED AND delta = 0 THEN DELETE
	WHEN MATCHED THEN UPDATE SET n = delta WHEN NOT MATCHED THEN INSERT VALUES (c.id, delta)');
CALL undo('WITH gone AS (DELETE FROM changes RETURNING *), changed AS (UPDATE items SET n = 0)
	INSERT INTO items SELECT id + 100, delta FROM gone');
CREATE VIEW cheap AS SELECT * FROM items WHERE n < 30;
CALL undo('UPDATE cheap SET n = 99');

-- Keys and unique values
CALL undo('UPDATE items SET id = id + 10', 'UPDATE items SET id = 1 WHERE id = 12', 'INSERT INTO items VALUES (2)');
CALL undo('UPDATE items SET code = 0 WHERE id = 1', 'UPDATE items SET code = 1 WHERE id = 2', 'UPDATE items SET code = 2 WHERE id = 1');
CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, place int UNIQUE DEFERRABLE INITIALLY DEFERRED, who text);
INSERT INTO seats VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c');
CREATE TABLE bookings (room text, day date, hours int4range, PRIMARY KEY (day, room), EXCLUDE USING gist (hours WITH &&));
INSERT INTO bookings VALUES ('a', '2020-01-02', '[1,3)'), ('b', '2020-01-02', '[3,5)');
SELECT track('seats', 'bookings');
CALL undo('UPDATE seats SET id = 4 - id', 'UPDATE seats SET place = place % 3 + 1');
CALL undo($$SET CONSTRAINTS ALL DEFERRED; INSERT INTO seats VALUES (1, 1, 'x'); DELETE FROM seats WHERE who = 'a'$$);
CALL undo($$DELETE FROM bookings WHERE room = 'b'$$, $$UPDATE bookings SET hours = '[1,5)', room = 'b'$$);

-- Cascades
CREATE TABLE orders (id int PRIMARY KEY, replaces int REFERENCES orders ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE notes (id int PRIMARY KEY, line_id int REFERENCES lines ON DELETE SET NULL,
	order_id int DEFAULT 3 REFERENCES orders ON DELETE SET DEFAULT ON UPDATE SET NULL);
INSERT INTO orders VALUES (1, NULL), (2, 1), (3, 3);
INSERT INTO lines VALUES (1, 1), (2, 1), (3, 2);
INSERT INTO notes VALUES (1, 1, 1), (2, 3, 2);
SELECT track('orders', 'lines');
CALL undo('DELETE FROM orders WHERE id = 1');
CALL undo('UPDATE orders SET id = id + 10');
CALL undo('UPDATE orders SET replaces = NULL');
SELECT track('notes');
CALL undo('DELETE FROM orders WHERE id = 1');
CALL undo('UPDATE orders SET id = id + 10', 'DELETE FROM orders WHERE id = 12');
CALL undo('INSERT INTO orders VALUES (4, 5), (5, 4)', 'INSERT INTO lines VALUES (4, 4)');

-- Partitions, with columns in another order, and one that is added later
CREATE TABLE stock (region int, id int, n int, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
CREATE TABLE stock_1 PARTITION OF stock FOR VALUES IN (1);
SELECT track('stock');
CREATE TABLE stock_2 (n int, id int NOT NULL, region int NOT NULL);
ALTER TABLE stock ATTACH PARTITION stock_2 FOR VALUES IN (2);
INSERT INTO stock VALUES (1, 1, 10), (2, 2, 20);
CALL undo('UPDATE stock SET region = 3 - region, n = n + 1', 'UPDATE stock_2 SET n = 0');
CALL undo('TRUNCATE stock_2');
CREATE TABLE stock_3 (region int NOT NULL, id int NOT NULL, n int, UNIQUE (region, id));
ALTER TABLE stock ATTACH PARTITION stock_3 FOR VALUES IN (3);
CALL undo('UPDATE stock SET region = 3', 'UPDATE stock_3 SET n = 0');
CREATE TABLE holds (id int PRIMARY KEY, region int, stock_id int, FOREIGN KEY (region, stock_id) REFERENCES stock ON UPDATE CASCADE);
INSERT INTO holds VALUES (1, 1, 1);
CALL undo('UPDATE stock SET region = 2');
CALL undo('DELETE FROM stock WHERE id = 2');
SELECT track('holds');
CALL undo('UPDATE stock SET region = 2');

-- Triggers that write elsewhere do not run again, whenever they fire.
CREATE TABLE audit (n serial PRIMARY KEY, what text);
SELECT track('audit');
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO audit (what) VALUES (TG_NAME);
	NEW.delta := NEW.delta + 1000;
	RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;
CREATE TRIGGER before_row BEFORE INSERT OR UPDATE OR DELETE ON changes FOR EACH ROW EXECUTE FUNCTION audit();
CREATE TRIGGER after_row AFTER INSERT OR UPDATE OR DELETE ON changes FOR EACH ROW EXECUTE FUNCTION audit();
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE OR DELETE ON changes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit();
CALL undo('UPDATE changes SET delta = 1', 'DELETE FROM changes WHERE id = 1', 'INSERT INTO changes VALUES (3, 3)');
SELECT nextval('audit_n_seq') AS sequence_is_not_set_back;

-- Triggers that change the same table have their changes recorded ahead of the one that fired them.
CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE TG_ARGV[0] USING NEW;
	RETURN NEW;
END $$;
CREATE TRIGGER count_up AFTER INSERT OR UPDATE ON items FOR EACH ROW WHEN (NEW.n BETWEEN 100 AND 104)
EXECUTE FUNCTION run('UPDATE items SET n = n + 1 WHERE id = $1.id');
CALL undo('UPDATE items SET n = 100', 'INSERT INTO items VALUES (6, 102)', 'UPDATE items SET n = 101');
CREATE TRIGGER reset AFTER UPDATE ON items FOR EACH ROW WHEN (NEW.n = 7)
EXECUTE FUNCTION run('UPDATE items SET n = 8 WHERE id = $1.id');
CALL undo('ALTER TABLE items DISABLE TRIGGER reset; UPDATE items SET n = 7', 'UPDATE items SET n = 8',
	'ALTER TABLE items ENABLE TRIGGER reset; UPDATE items SET n = 7');
CREATE TRIGGER there_and_back AFTER UPDATE ON items FOR EACH ROW WHEN (NEW.n IN (201, 202) AND pg_trigger_depth() < 2)
EXECUTE FUNCTION run('UPDATE items SET n = 403 - n WHERE id = $1.id');
CALL undo('UPDATE items SET n = 201');
CREATE TRIGGER hand_on AFTER UPDATE ON items FOR EACH ROW WHEN (NEW.code = 50)
EXECUTE FUNCTION run('UPDATE items SET code = $1.id WHERE id = 5');
CALL undo('UPDATE items SET code = 50 WHERE id = 1');

CREATE TABLE cards (id int PRIMARY KEY, preferred boolean);
CREATE UNIQUE INDEX ON cards (preferred) WHERE preferred;
INSERT INTO cards VALUES (1, true);
SELECT track('cards');
CREATE TRIGGER only_one BEFORE INSERT ON cards FOR EACH ROW EXECUTE FUNCTION run('UPDATE cards SET preferred = false WHERE preferred');
CALL undo('INSERT INTO cards SELECT generate_series(2, 6), true');

-- COPY and savepoints.  A join that is rolled back is over.
\set gid '''00000000-0000-0000-0000-000000000001'''
SELECT contents() AS before \gset
BEGIN;
SAVEPOINT s;
SELECT undo_join(:gid);
ROLLBACK TO s;
INSERT INTO items VALUES (20);
SELECT count(*) FROM saga_outbox.undo_log;
DELETE FROM items WHERE id = 20;
SELECT undo_join(:gid);
RELEASE s;
COPY items FROM stdin;
7	70	7
8	\N	8
\.
SAVEPOINT s;
DELETE FROM items;
ROLLBACK TO s;
UPDATE items SET n = 0 WHERE id = 7;
COMMIT;
SELECT branch, relation, key, before, after FROM saga_outbox.undo_log ORDER BY seq;
SELECT contents() AS during \gset
SELECT undo_rollback(:gid);
SELECT verdict(:'before', :'during');

SET client_min_messages = warning;
DROP SCHEMA undo_statements CASCADE;
