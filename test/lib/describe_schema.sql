-- A line for everything about the extension that an update could get wrong.
SET search_path = pg_catalog;
WITH member AS (
	SELECT classid, objid, (pg_identify_object(classid, objid, 0)).identity AS name
	FROM pg_depend d JOIN pg_extension e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
	WHERE extname = 'saga_outbox' AND deptype = 'e'),
relation AS (SELECT oid AS id, oid::regclass::text AS name, c.* FROM pg_class c WHERE relnamespace = 'saga_outbox'::regnamespace)
SELECT regexp_replace(line, '\s+', ' ', 'g') FROM (
	SELECT format('member %s %s', classid::regclass, name) FROM member
	UNION ALL
	SELECT format('comment %s %s %s', name, objsubid, description)
	FROM member JOIN pg_description ON (classoid, objoid) = (classid, objid)
	UNION ALL
	SELECT pg_get_functiondef(objid) FROM member WHERE classid = 'pg_proc'::regclass
	UNION ALL
	SELECT format('relation %s %s %s %s %s %s %s', name, relkind, relpersistence, relreplident,
		ARRAY(SELECT unnest(reloptions) ORDER BY 1), pg_get_viewdef(id), pg_get_indexdef(id))
	FROM relation
	UNION ALL
	SELECT format('column %s %s %s %s %s %s %s %s %s %s', name, attnum, attname, format_type(atttypid, atttypmod), attnotnull,
		attcollation, attstattarget, attstorage, attcompression, pg_get_expr(adbin, adrelid))
	FROM relation JOIN pg_attribute ON attrelid = id AND attnum > 0 LEFT JOIN pg_attrdef ON (adrelid, adnum) = (id, attnum)
	UNION ALL
	SELECT format('constraint %s %s %s', name, conname, pg_get_constraintdef(c.oid)) FROM relation JOIN pg_constraint c ON conrelid = id
	UNION ALL
	SELECT format('%s %s', pg_get_triggerdef(t.oid), tgenabled) FROM relation JOIN pg_trigger t ON tgrelid = id
	UNION ALL
	SELECT format('sequence %s %s', name, to_jsonb(s) - 'seqrelid') FROM relation JOIN pg_sequence s ON seqrelid = id
	UNION ALL
	SELECT format('event trigger %s %s %s %s %s', evtname, evtevent, evtfoid::regproc, evtenabled, evttags) FROM pg_event_trigger
	UNION ALL
	SELECT format('dumped %s %s', config::regclass, condition)
	FROM pg_extension, unnest(extconfig, extcondition) c (config, condition) WHERE extname = 'saga_outbox'
	UNION ALL
	SELECT format('grant %s %s %s', identity, a.grantee::regrole, a.privilege_type) FROM saga_outbox.members, aclexplode(acl) a
	WHERE a.grantee <> owner
) lines (line) ORDER BY line COLLATE "C";
