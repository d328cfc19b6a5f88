
-- Our triggers on users' tables: see src/watch/partitions.h.

CREATE FUNCTION saga_outbox.check_watchable(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF relation IS NULL THEN
		RAISE 'relation cannot be null' USING ERRCODE = 'null_value_not_allowed';
	ELSIF NOT EXISTS (
		SELECT FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p') AND relpersistence <> 't'
			AND relnamespace <> 'saga_outbox'::regnamespace)
	THEN
		RAISE '% is not a permanent table of the application', relation USING ERRCODE = 'wrong_object_type';
	ELSIF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisprimary AND NOT indisexclusion) THEN
		RAISE 'table % has no primary key', relation USING
			ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Add one. It tells which row has changed.';
	END IF;
END $$;

-- The table, and all its partitions that can have triggers.
CREATE FUNCTION saga_outbox.family_of(relation regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
	SELECT relation
	UNION
	SELECT relid FROM pg_partition_tree(relation) JOIN pg_class ON oid = relid WHERE relkind <> 'f';
END;

CREATE FUNCTION saga_outbox.watch_truncate(relation regclass, row_trigger text, function regproc, argument text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	EXECUTE format('CREATE OR REPLACE TRIGGER %I AFTER TRUNCATE ON %s EXECUTE FUNCTION %s(%s)',
		row_trigger || '_truncate', relation, function, quote_literal(argument));
END $$;

CREATE FUNCTION saga_outbox.watch(relation regclass, name text, function regproc, arguments text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	EXECUTE format('CREATE OR REPLACE TRIGGER %I AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION %s(%s)',
		name, relation, function, (SELECT string_agg(quote_literal(a), ', ') FROM unnest(arguments) a));
	PERFORM saga_outbox.watch_truncate(member, name, function, arguments[1]) FROM saga_outbox.family_of(relation) member;
END $$;

-- False if it was not watched.
CREATE FUNCTION saga_outbox.unwatch(relation regclass, name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
	member regclass;
BEGIN
	IF relation IS NULL OR name IS NULL THEN
		RAISE 'an argument cannot be null' USING ERRCODE = 'null_value_not_allowed';
	ELSIF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = name) THEN
		RETURN false;
	END IF;
	EXECUTE format('DROP TRIGGER %I ON %s', name, relation);
	FOR member IN SELECT saga_outbox.family_of(relation) LOOP
		EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', name || '_truncate', member);
	END LOOP;
	RETURN true;
END $$;

-- Whoever adds a partition needs only what PostgreSQL asks for: EXECUTE on its triggers' functions.
CREATE FUNCTION saga_outbox.equip_new_partitions() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM saga_outbox.watch_truncate(t.tgrelid, t.tgname, t.tgfoid,
		convert_from(substr(t.tgargs, 1, nullif(position('\x00' IN t.tgargs), 0) - 1), getdatabaseencoding()))
	FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid
	WHERE t.tgrelid IN (SELECT saga_outbox.family_of(objid) FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table')
		AND t.tgparentid <> 0 AND f.pronamespace = 'saga_outbox'::regnamespace
		AND NOT EXISTS (SELECT FROM pg_trigger o WHERE o.tgrelid = t.tgrelid AND o.tgname = t.tgname || '_truncate');
END $$;

CREATE FUNCTION saga_outbox.after_table_command() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_after_table_command';

CREATE EVENT TRIGGER saga_outbox_partitions ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE SCHEMA')
EXECUTE FUNCTION saga_outbox.after_table_command();

-- The rules for DDL on captured and tracked tables: see src/ddl/events.c.
CREATE FUNCTION saga_outbox.around_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_around_ddl';

CREATE FUNCTION saga_outbox.repair_triggers(relation regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'saga_outbox_repair_triggers';

CREATE EVENT TRIGGER saga_outbox_ddl_start ON ddl_command_start EXECUTE FUNCTION saga_outbox.around_ddl();
CREATE EVENT TRIGGER saga_outbox_ddl_end ON ddl_command_end EXECUTE FUNCTION saga_outbox.around_ddl();

-- They fire whatever session_replication_role is.
ALTER EVENT TRIGGER saga_outbox_partitions ENABLE ALWAYS;
ALTER EVENT TRIGGER saga_outbox_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER saga_outbox_ddl_end ENABLE ALWAYS;
