\echo Use "CREATE EXTENSION saga_outbox" to load this file. \quit

-- The rest of this script names every object in full.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Frameworks make the schema beforehand.  Whoever could write to it could have planted objects there.
DO $$
DECLARE
	old pg_namespace := (SELECT n FROM pg_namespace n WHERE nspname = 'saga_outbox');
	is_target boolean := EXISTS (SELECT FROM pg_extension WHERE extname = 'saga_outbox' AND extnamespace = old.oid);
	problem text := CASE
		WHEN (SELECT NOT rolsuper FROM pg_roles WHERE oid = old.nspowner) THEN 'its owner is not a superuser'
		WHEN EXISTS (
			SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = old.oid AND deptype = 'n'
				AND (classid, objid) <> (SELECT tableoid, oid FROM pg_extension WHERE extname = 'saga_outbox'))
			THEN 'it is not empty'
		WHEN is_target AND EXISTS (SELECT FROM aclexplode(old.nspacl) WHERE privilege_type = 'CREATE' AND grantee <> old.nspowner)
			THEN 'other roles can create objects in it'
	END;
BEGIN
	IF problem IS NOT NULL THEN
		RAISE 'schema "saga_outbox" already exists, and %', problem USING
			ERRCODE = 'duplicate_schema', HINT = 'Drop or rename that schema. The extension then makes its own.';
	ELSIF is_target THEN
		RETURN; -- the extension is being installed into it, so it can be neither dropped nor a member
	ELSIF old.oid IS NOT NULL THEN
		DROP SCHEMA saga_outbox; -- which waits for an object that is being created, and then fails
	END IF;
	CREATE SCHEMA saga_outbox;
END $$;

-- As whom code runs.  It is a regrole that allows for missing roles: see src/roles/owner_type.c.  In a dump,
-- a regrole that has been dropped would be a bare number, which in another cluster can be a superuser's.
CREATE TYPE saga_outbox.owner;
CREATE FUNCTION saga_outbox.owner_in(cstring) RETURNS saga_outbox.owner
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_owner_in';
CREATE FUNCTION saga_outbox.owner_out(saga_outbox.owner) RETURNS cstring
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_owner_out';
CREATE TYPE saga_outbox.owner (INPUT = saga_outbox.owner_in, OUTPUT = saga_outbox.owner_out, LIKE = regrole, CATEGORY = 'N');
CREATE CAST (saga_outbox.owner AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (saga_outbox.owner AS regrole) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (oid AS saga_outbox.owner) WITHOUT FUNCTION AS ASSIGNMENT;
CREATE CAST (regrole AS saga_outbox.owner) WITHOUT FUNCTION AS ASSIGNMENT;

CREATE FUNCTION saga_outbox.require(given boolean, name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	IF NOT given THEN
		RAISE '% cannot be null', name USING ERRCODE = 'null_value_not_allowed';
	END IF;
END $$;

-- As nextval(), but lastval() goes on telling of the application's own sequence.
CREATE FUNCTION saga_outbox.next_value(sequence regclass) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'saga_outbox_next_value';

-- The line for postgresql.conf that adds this library to those that are preloaded; NULL if it is one of them.
CREATE FUNCTION saga_outbox.missing_preload() RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN current_setting('shared_preload_libraries') !~ '\msaga_outbox\M' THEN
	format('shared_preload_libraries = %L', concat_ws(', ', nullif(btrim(current_setting('shared_preload_libraries')), ''), 'saga_outbox'))
END;

DO $$
BEGIN
	IF saga_outbox.missing_preload() IS NOT NULL THEN
		RAISE WARNING 'saga_outbox is not preloaded' USING
			DETAIL = 'It works now, but after a restart or a failover nothing is sent until a session uses the extension.',
			HINT = format('Add this line to postgresql.conf and restart the server: %s', saga_outbox.missing_preload());
	END IF;
END $$;

CREATE FUNCTION saga_outbox.wake_at_commit() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_wake_at_commit';

-- Starts the dispatchers if need be, and waits briefly until they have caught up and saved their progress.
CREATE FUNCTION saga_outbox.sync(OUT answered boolean, OUT pid integer, OUT crowded boolean, OUT dispatchers integer)
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_sync';

-- Tells a dispatcher to read a sink again, or with no sink, to look for holds or forget messages.
CREATE TABLE saga_outbox.requests (
	sink_id integer,
	retry_now boolean NOT NULL DEFAULT false,
	erased uuid[],
	dispatcher integer NOT NULL DEFAULT 0
);

-- To the leader, and to the others that have a share of the sink.
CREATE FUNCTION saga_outbox.request(sink integer, retry_now boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO saga_outbox.requests (sink_id, retry_now, dispatcher)
	SELECT sink, request.retry_now, 0
	UNION ALL
	SELECT sink, request.retry_now, dispatcher FROM saga_outbox.progress WHERE sink_id = sink AND dispatcher > 0;
	PERFORM saga_outbox.wake_at_commit();
END $$;
