
-- The rest is described where it is defined, and is marked so that nobody builds on it.
DO $$
DECLARE
	mark CONSTANT text := 'Internal: it can change in any release.';
	object text;
BEGIN
	FOR object IN
		SELECT 'FUNCTION ' || oid::regprocedure FROM pg_proc
		WHERE pronamespace = 'saga_outbox'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
		UNION ALL
		SELECT description
		FROM pg_class c, LATERAL (
			SELECT CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'TABLE ' END || c.oid::regclass
			UNION ALL
			SELECT format('COLUMN %s.%I', c.oid::regclass, attname) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
		) o (description)
		WHERE relnamespace = 'saga_outbox'::regnamespace AND relkind IN ('r', 'v')
			AND coalesce(obj_description(c.oid, 'pg_class'), mark) = mark
	LOOP
		EXECUTE format('COMMENT ON %s IS %L', object, mark);
	END LOOP;
END $$;
