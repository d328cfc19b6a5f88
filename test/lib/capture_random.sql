-- Random statements and DDL on a captured table, which its messages must rebuild after each.  Needs replay.sql.

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION number(below int) RETURNS int LANGUAGE sql RETURN floor(random() * below);

-- Each type has a way to make a value from the integer $n.
CREATE TABLE types (name text, value text);
INSERT INTO types VALUES
	('int', '$n'), ('bigint', '$n'), ('numeric', 'round($n / 4.0, $n % 3)'), ('numeric(8, 2)', '$n'), ('float8', '$n / 7.0'),
	('text', $$E'"\n' || $n$$), ('varchar(20)', '$n'), ('char(4)', '$n'), ('boolean', '$n % 2 = 0'), ('bytea', 'int4send($n)'),
	('timestamp', $$'2020-01-01'::date + $n$$), ('timestamptz', 'to_timestamp($n)'), ('interval', $$$n * '1h'::interval$$),
	('int[]', 'ARRAY[$n, NULL]'), ('int4range', 'int4range(0, $n)'), ('jsonb', 'jsonb_build_array($n)'),
	('json', $$(ARRAY['{"a": 1, "a": 2}', '"\u0000"', '"\ud800"', '1e999999', '[]'])[1 + $n % 5]$$),
	('json[]', $$ARRAY[(ARRAY['1', '"\u0000"'])[1 + $n % 2]]$$),
	('mood', '(enum_range(NULL::mood))[1 + $n % 2]'), ('mood[]', 'enum_range(NULL::mood)'),
	('pair', $$json_populate_record(NULL::pair, json_build_object('x', $n))$$);

CREATE FUNCTION value_of(type text, n text) RETURNS text LANGUAGE sql
RETURN (SELECT format('(%s)::%s', replace(value, '$n', '(' || n || ')'), name) FROM types WHERE name::text = type);

CREATE TABLE tally (action text, outcome text);

-- It changes the next rows, which the statement that fired it has often changed too.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF pg_trigger_depth() = 1 THEN
		EXECUTE pick('UPDATE t SET n = n + 1 WHERE id IN ($1, $1 + 1)', 'DELETE FROM t WHERE id = $1',
			'INSERT INTO t (id, n) VALUES ($1, 7) ON CONFLICT DO NOTHING', 'SELECT')
		USING coalesce(NEW.id, OLD.id) + 1;
	END IF;
	RETURN NULL;
END $$;

CREATE PROCEDURE make_table(form text) LANGUAGE plpgsql AS $$
BEGIN
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (x int, y0 int);
	IF form = 'partitioned' THEN
		CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0) PARTITION BY RANGE (id);
		CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (10);
		CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
		CREATE TABLE p1a PARTITION OF p1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE p1b PARTITION OF p1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE rest PARTITION OF t DEFAULT;
	ELSIF form = 'child' THEN
		CREATE TABLE base (id int, n int NOT NULL DEFAULT 0);
		CREATE TABLE t (PRIMARY KEY (id)) INHERITS (base);
	ELSE
		CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0);
	END IF;
	CREATE TRIGGER meddle AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle();
END $$;

-- A row of "added" for each column that a step has given the table.
CREATE TABLE added (name text, type text);

CREATE FUNCTION random_write(OUT action text, OUT statement text) LANGUAGE plpgsql AS $$
DECLARE
	low int := number(22);
	rows text := format('id BETWEEN %s AND %s', low, low + number(8));
BEGIN
	action := pick('insert', 'insert', 'insert', 'update', 'update', 'move', 'delete', 'replace', 'unseen');
	statement := CASE action
		WHEN 'insert' THEN format('INSERT INTO t (id, n) SELECT i, %s FROM generate_series(%s, %2$s + 6) i ON CONFLICT DO NOTHING', number(9), low)
		WHEN 'update' THEN format('UPDATE t SET n = n + 1 %s WHERE %s',
			(SELECT string_agg(format(', %I = %s', name, value_of(type, 'id::int + ' || number(9))), '') FROM added), rows)
		WHEN 'move' THEN format('UPDATE t SET id = (id + %s) %% 25 WHERE %s', number(25), rows)
		WHEN 'delete' THEN 'DELETE FROM t WHERE ' || rows
		WHEN 'replace' THEN format('WITH gone AS (DELETE FROM t WHERE %s RETURNING id, n) INSERT INTO t (id, n) SELECT id, n + 1 FROM gone', rows)
		ELSE format(pick('ALTER TABLE t DISABLE TRIGGER ALL; %s; ALTER TABLE t ENABLE TRIGGER ALL',
			'SET session_replication_role = replica; %s; RESET session_replication_role'), 'UPDATE t SET n = n + 1')
	END;
END $$;

CREATE FUNCTION random_column_change(step int, target text, OUT action text, OUT statement text) LANGUAGE plpgsql AS $$
DECLARE
	type text := pick(VARIADIC ARRAY(SELECT name FROM types));
	old text := pick(VARIADIC ARRAY(SELECT name FROM added ORDER BY 1));
	new text := 'c' || step;
BEGIN
	action := CASE WHEN old IS NULL THEN 'add' ELSE pick('add', 'add', 'drop', 'rename', 'retype', 'rescale', 'relabel', 'refield') END;
	statement := CASE action
		WHEN 'add' THEN format('ALTER TABLE %s ADD %s %s %s; INSERT INTO added VALUES (%2$L, %3$L)', target, new, type,
			pick('', 'DEFAULT ' || value_of(type, '3'), 'DEFAULT ' || value_of(type, '(random() * 0)::int + 4')))
		WHEN 'drop' THEN format('ALTER TABLE %s DROP %s; DELETE FROM added WHERE name = %2$L', target, old)
		WHEN 'rename' THEN format('ALTER TABLE %s RENAME %s TO %s; UPDATE added SET name = %3$L WHERE name = %2$L', target, old, new)
		WHEN 'retype' THEN format('ALTER TABLE %s ALTER %s DROP DEFAULT, ALTER %2$s TYPE %s USING %s;
			UPDATE added SET type = %3$L WHERE name = %2$L', target, old, type, value_of(type, 'n'))
		WHEN 'rescale' THEN format('ALTER TABLE %s ALTER n TYPE %s', target, pick('int USING n + 1', 'int', 'smallint USING n::smallint'))
		WHEN 'relabel' THEN format('ALTER TYPE mood RENAME VALUE %L TO %L', (SELECT min(enumlabel) FROM pg_enum), new)
		ELSE format('ALTER TYPE pair ADD ATTRIBUTE %s int', new)
	END;
END $$;

CREATE FUNCTION random_table_change(form text, OUT action text, OUT statement text) LANGUAGE plpgsql AS $$
DECLARE
	part int := number(2);
	bounds text := format('FOR VALUES FROM (%s) TO (%s)', 10 * part, 10 * part + 10);
BEGIN
	action := CASE form WHEN 'partitioned' THEN pick('detach', 'attach', 'drop partition', 'empty partition', 'truncate', 'rekey')
		ELSE pick('truncate', 'rekey', 'shift keys', 'inherit', 'unlog') END;
	statement := CASE action
		WHEN 'detach' THEN format('ALTER TABLE t DETACH PARTITION p%s; DROP TABLE p%1$s', part)
		WHEN 'attach' THEN format('DROP TABLE IF EXISTS p%s; DELETE FROM rest; CREATE TABLE p%1$s (LIKE t INCLUDING DEFAULTS);
			INSERT INTO p%1$s (id) SELECT 10 * %1$s + generate_series(1, 4); ALTER TABLE t ATTACH PARTITION p%1$s %s', part, bounds)
		WHEN 'drop partition' THEN 'DROP TABLE ' || pick('p0', 'p1', 'p1a')
		WHEN 'empty partition' THEN 'TRUNCATE ' || pick('p0', 'p1', 'p1b', 'rest', 'p0, rest')
		WHEN 'truncate' THEN 'TRUNCATE ' || CASE form WHEN 'child' THEN 'base' ELSE 't' END
		WHEN 'rekey' THEN format(pick('ALTER TABLE t DROP CONSTRAINT t_pkey, %s', 'ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t %s'),
			pick('ADD PRIMARY KEY (id)', 'ADD PRIMARY KEY (n, id)'))
		WHEN 'shift keys' THEN format('ALTER TABLE %s ALTER id TYPE int USING id + 1', CASE form WHEN 'child' THEN 'base' ELSE 't' END)
		WHEN 'inherit' THEN 'CREATE TABLE heir () INHERITS (t); INSERT INTO heir (id) VALUES (99)'
		ELSE 'ALTER TABLE t SET UNLOGGED'
	END;
END $$;

-- With chosen columns, each step ends by choosing them again, as a migration that renames one must.
CREATE PROCEDURE random_round(topic text, form text, choose boolean, steps int) LANGUAGE plpgsql AS $$
DECLARE
	chosen text[] := CASE WHEN choose THEN '{n}'::text[] END;
	next record;
	verdict text;
BEGIN
	CALL make_table(form);
	PERFORM outbox_capture('t', topic, chosen);
	FOR step IN 1..steps LOOP
		CASE number(5)
			WHEN 0 THEN next := random_table_change(form);
			WHEN 1, 2 THEN next := random_column_change(step, CASE form WHEN 'child' THEN 'base' ELSE 't' END);
			ELSE next := random_write();
		END CASE;
		BEGIN
			EXECUTE next.statement;
			IF choose THEN
				chosen := 'n'::text || ARRAY(SELECT name FROM added ORDER BY 1 OFFSET 1);
				PERFORM outbox_capture('t', topic, chosen);
			END IF;
			INSERT INTO tally VALUES (next.action, 'done');
		EXCEPTION WHEN integrity_constraint_violation OR undefined_table OR feature_not_supported THEN
			INSERT INTO tally VALUES (next.action, SQLSTATE);
		END;
		COMMIT;
		verdict := replay('t', topic, chosen);
		IF verdict <> 'exact' THEN
			RAISE 'in %, step % (%): %', topic, step, next.statement, verdict;
		END IF;
	END LOOP;
	DROP TABLE IF EXISTS t, base;
	DROP TYPE mood, pair;
	DELETE FROM added;
	ASSERT NOT EXISTS (SELECT FROM replayed(topic)), 'a dropped table has no rows';
END $$;
