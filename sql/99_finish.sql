
-- What holds for every table and function, so that none can be forgotten.
DO $$
DECLARE
	relation record;
	member record;
BEGIN
	FOR relation IN
		SELECT c.oid::regclass AS name, c.relname, c.relkind,
			EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary) AS has_key
		FROM pg_class c WHERE relnamespace = 'saga_outbox'::regnamespace AND relkind IN ('r', 'S')
	LOOP
		IF relation.relname NOT IN ('installation', 'holds', 'requests') THEN
			PERFORM pg_extension_config_dump(relation.name, '');
		END IF;
		CONTINUE WHEN relation.relkind = 'S';

		-- Vacuum's brief exclusive lock would hold up producers and the dispatcher.
		EXECUTE format('ALTER TABLE %s SET (vacuum_truncate = off)', relation.name);

		-- A publication FOR ALL TABLES refuses changes to a table with no identity.
		IF NOT relation.has_key THEN
			EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation.name);
		END IF;
	END LOOP;

	-- ALTER DEFAULT PRIVILEGES may have granted some of them as they were made.
	FOR member IN
		SELECT o.kind, o.name, a.grantee
		FROM pg_depend d
			JOIN pg_extension e ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid
			JOIN (
				SELECT tableoid, oid, 'FUNCTION', oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner FROM pg_proc
				UNION ALL
				SELECT tableoid, oid, 'TABLE', oid::regclass::text, relacl, relowner FROM pg_class
				UNION ALL
				SELECT tableoid, oid, 'SCHEMA', oid::regnamespace::text, nspacl, nspowner FROM pg_namespace
			) o (catalog, oid, kind, name, acl, owner) ON (o.catalog, o.oid) = (d.classid, d.objid),
			LATERAL (SELECT DISTINCT grantee FROM aclexplode(o.acl) WHERE grantee <> o.owner) a
		WHERE e.extname = 'saga_outbox' AND d.deptype = 'e'
	LOOP
		EXECUTE format('REVOKE ALL ON %s %s FROM %s', member.kind, member.name,
			CASE member.grantee WHEN 0 THEN 'PUBLIC' ELSE member.grantee::regrole::text END);
	END LOOP;
END $$;
