\echo Use "ALTER EXTENSION saga_outbox UPDATE" to load this file. \quit

-- The Makefile puts this script together from sql/update/: see CONTRIBUTING.md.

SET LOCAL search_path = pg_catalog, pg_temp;

-- Unless it is preloaded, this session can have the new library while workers and other sessions
-- still run the old one.  Its shared memory shows that it has been loaded since the server started.
DO $$
BEGIN
	IF EXISTS (SELECT FROM pg_shmem_allocations WHERE name = 'saga_outbox') THEN
		RAISE 'the server is still running the library of saga_outbox 0.1.0' USING
			ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Restart the server, and then update the extension.';
	END IF;
END $$;

-- Wait for vacuums and index builds now, with a lock that holds up no writer and cancels autovacuum.
DO $$
DECLARE
	relation regclass;
BEGIN
	FOR relation IN
		SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND (relnamespace = 'saga_outbox'::regnamespace
			OR oid IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid IN ('saga_outbox.capture_change'::regproc, 'saga_outbox.record_undo'::regproc)))
		ORDER BY oid
	LOOP
		EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', relation);
	END LOOP;
END $$;

-- Business transactions take these locks in any order.  So take them all first, and give way before
-- deadlock_timeout would end one of those transactions.  Most queue at the first: see catalog().
DO $$
DECLARE
	usual_timeout text := current_setting('lock_timeout');
	patience integer := (SELECT least(setting::integer, 1000) FROM pg_settings WHERE name = 'deadlock_timeout');
	relations regclass[] := ARRAY(
		SELECT oid FROM pg_class WHERE relnamespace = 'saga_outbox'::regnamespace AND relkind IN ('r', 'v')
		ORDER BY relname <> 'installation', relkind DESC, oid);
	relation regclass;
BEGIN
	FOR attempt IN 1..40 LOOP
		BEGIN
			FOREACH relation IN ARRAY relations LOOP
				PERFORM set_config('lock_timeout', (patience / CASE relation WHEN relations[1] THEN 2 ELSE 10 END + 1)::text, true);

				-- This changes nothing.  LOCK on a view would also lock the catalogs that it reads.
				EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, (SELECT relowner::regrole FROM pg_class WHERE oid = relation));
			END LOOP;
			PERFORM set_config('lock_timeout', usual_timeout, true);
			RETURN;
		EXCEPTION WHEN lock_not_available THEN
			-- Its holder was probably waiting for one that we had, so next time it comes first.
			relations := relation || array_remove(relations, relation);
			PERFORM pg_sleep(0.5);
		END;
	END LOOP;
	RAISE 'another transaction keeps using %', relation USING ERRCODE = 'lock_not_available',
		HINT = 'Nothing has been changed. Find that transaction in pg_locks, and try again when it has ended.';
END $$;

-- So that sql/99_finish.sql takes default privileges away from new objects alone.
SELECT set_config('saga_outbox_update.kept', array_agg(objid)::text, true)
FROM pg_depend d JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid) WHERE e.extname = 'saga_outbox';
