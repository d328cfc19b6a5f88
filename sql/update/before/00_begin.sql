\echo Use "ALTER EXTENSION saga_outbox UPDATE" to load this file. \quit

-- The Makefile puts this script together from sql/update/: see CONTRIBUTING.md.

SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
	CREATE FUNCTION saga_outbox.library_version() RETURNS text
	LANGUAGE c AS 'saga_outbox', 'saga_outbox_library_version';
	ALTER EXTENSION saga_outbox DROP FUNCTION saga_outbox.library_version();
	DROP FUNCTION saga_outbox.library_version();
EXCEPTION WHEN undefined_function THEN
	RAISE 'the server is still running the library of saga_outbox 0.1.0' USING
		ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Restart the server, and then update the extension.';
END $$;

-- Business transactions take these locks in any order.  So take them all first, and give way well
-- before deadlock_timeout would end one of those transactions.
DO $$
DECLARE
	usual_timeout text := current_setting('lock_timeout');
	relation record;
BEGIN
	PERFORM set_config('lock_timeout', least(100, setting::integer / 4 + 1)::text, true)
	FROM pg_settings WHERE name = 'deadlock_timeout';
	FOR attempt IN 1..60 LOOP
		BEGIN
			FOR relation IN
				SELECT oid::regclass AS name, relowner::regrole AS owner FROM pg_class
				WHERE relnamespace = 'saga_outbox'::regnamespace AND relkind IN ('r', 'v') ORDER BY relkind DESC, oid
			LOOP
				-- This changes nothing.  LOCK on a view would also lock the catalogs that it reads.
				EXECUTE format('ALTER TABLE %s OWNER TO %s', relation.name, relation.owner);
			END LOOP;
			PERFORM set_config('lock_timeout', usual_timeout, true);
			RETURN;
		EXCEPTION WHEN lock_not_available THEN
			PERFORM pg_sleep(0.4);
		END;
	END LOOP;
	RAISE 'another transaction keeps using %', relation.name USING ERRCODE = 'lock_not_available',
		HINT = 'Nothing has been changed. Find that transaction in pg_locks, and try again when it has ended.';
END $$;

-- So that sql/99_finish.sql takes default privileges away from new objects alone.
SELECT set_config('saga_outbox_update.kept', array_agg(objid)::text, true)
FROM pg_depend d JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid) WHERE e.extname = 'saga_outbox';
