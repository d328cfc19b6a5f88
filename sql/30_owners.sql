
-- Work whose owner is missing: it was dropped, or a restore did not find it.  See src/roles/owner_type.c.

-- It is not dumped, since a dump has the names in the owners' places.
CREATE TABLE saga_outbox.missing_roles (
	number oid NOT NULL,
	name text NOT NULL
);

-- Mail is counted because a saga that waits for it has no other sign of being due.
CREATE VIEW saga_outbox.owned_work AS
SELECT owner::oid, format('sink "%s"', name) AS work FROM saga_outbox.sink_definitions WHERE owner IS NOT NULL
UNION
SELECT owner, format('saga "%s"', name) FROM saga_outbox.saga_definitions d
WHERE NOT EXISTS (SELECT FROM saga_outbox.saga_definitions n WHERE n.lookup_name = d.lookup_name AND n.version > d.version)
UNION
SELECT owner, count(*) || ' open saga(s) or half message(s)'
FROM (
	SELECT owner::oid, id FROM saga_outbox.queued_sagas
	UNION
	SELECT owner, id FROM saga_outbox.saga_runs WHERE needs_person
	UNION
	SELECT owner, saga_id FROM saga_outbox.saga_mail) open
GROUP BY owner;

-- As it is written in SQL; a role that was dropped has only its number.
CREATE FUNCTION saga_outbox.owner_name(owner oid) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT quote_ident(min(name)) FROM saga_outbox.missing_roles WHERE number = owner), owner::regrole::text);

CREATE FUNCTION saga_outbox.owner_findings() RETURNS SETOF saga_outbox.finding
LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY
	SELECT 'owners', false,
		format('executors cannot connect as role %s%s for %s', saga_outbox.owner_name(owner),
			CASE WHEN r.oid IS NOT NULL THEN ''
				WHEN owner IN (SELECT number FROM saga_outbox.missing_roles) THEN ' (missing since the restore)'
				ELSE ' (dropped)' END,
			string_agg(work, ', ' ORDER BY work)),
		CASE WHEN r.oid IS NOT NULL THEN 'Give it LOGIN and CONNECT.'
			ELSE format('Choose the role that is to run this work, and run outbox_adopt(''that_role'', %L).', saga_outbox.owner_name(owner)) END
	FROM saga_outbox.owned_work LEFT JOIN pg_roles r ON r.oid = owner
	WHERE (r.rolcanlogin AND has_database_privilege(r.oid, current_database(), 'CONNECT')) IS NOT TRUE
	GROUP BY owner, r.oid ORDER BY 3;
	IF NOT FOUND THEN
		RETURN NEXT saga_outbox.verdict('owners', 'all can connect', NULL, NULL);
	END IF;
END $$;

-- Moves the definitions and the open sagas of these owners, or only those of one saga's name.
CREATE FUNCTION saga_outbox.move_sagas(owners oid[], heir oid, saga text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
	moved bigint;
BEGIN
	WITH definitions AS (
		UPDATE saga_outbox.saga_definitions SET owner = heir
		WHERE owner::oid = ANY (owners) AND (saga IS NULL OR lookup_name = saga COLLATE "C") RETURNING id),
	runs AS (
		UPDATE saga_outbox.saga_runs SET owner = heir
		WHERE owner::oid = ANY (owners) AND ended_at IS NULL AND (saga IS NULL OR definition_id IN (TABLE definitions)) RETURNING id),
	mail AS (
		UPDATE saga_outbox.saga_mail SET owner = heir
		WHERE owner::oid = ANY (owners) AND (saga IS NULL OR saga_id IN (TABLE runs)))
	SELECT (SELECT count(*) FROM definitions) + (SELECT count(*) FROM runs) INTO moved;
	RETURN moved;
END $$;

-- A transaction or half message that names no function here runs nobody's code, so nobody need choose its new
-- owner.  It goes to the dispatcher's role, after which only a superuser can add a function.  False if any is left.
CREATE FUNCTION saga_outbox.adopt_plans_without_functions() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
	heir oid := (SELECT oid FROM pg_roles WHERE rolname = current_user);
	wanted uuid[] := ARRAY(
		SELECT id FROM saga_outbox.saga_runs
		WHERE definition_id IS NULL AND ended_at IS NULL AND owner::oid NOT IN (SELECT oid FROM pg_roles) AND plan -> 'functions' = '{}');
	moved uuid[];
BEGIN
	WITH runs AS (
		UPDATE saga_outbox.saga_runs SET owner = heir WHERE id = ANY (ARRAY(
			SELECT id FROM saga_outbox.saga_runs
			WHERE id = ANY (wanted) AND owner::oid NOT IN (SELECT oid FROM pg_roles) AND plan -> 'functions' = '{}'
			FOR UPDATE SKIP LOCKED))
		RETURNING id)
	SELECT coalesce(array_agg(id), '{}') INTO moved FROM runs;
	UPDATE saga_outbox.saga_mail SET owner = heir WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM saga_outbox.saga_mail WHERE saga_id = ANY (moved) FOR UPDATE SKIP LOCKED));
	RETURN cardinality(moved) = cardinality(wanted);
END $$;

CREATE FUNCTION saga_outbox.check_new_owner(caller oid, owner oid) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'saga_outbox_check_new_owner';

-- This calls saga_outbox.adopt(), adding who the caller is.
CREATE FUNCTION @extschema@.outbox_adopt(new_owner regrole, old_owner text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_with_caller';

COMMENT ON FUNCTION @extschema@.outbox_adopt IS
	'Gives the SQL sinks, definitions and open sagas of a missing role, or of all missing roles, to a role whose rights the caller has. Returns how many. See docs/operating.md.';

CREATE FUNCTION saga_outbox.adopt(new_owner regrole, old_owner text, caller oid, search_path oid[]) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	owners oid[];
	moved bigint;
BEGIN
	PERFORM saga_outbox.require(new_owner IS NOT NULL, 'new_owner');
	PERFORM saga_outbox.check_new_owner(caller, new_owner);

	SELECT array_agg(owner) INTO owners
	FROM (
		SELECT owner::oid FROM saga_outbox.sink_definitions UNION SELECT owner FROM saga_outbox.saga_definitions
		UNION SELECT owner FROM saga_outbox.saga_runs WHERE ended_at IS NULL UNION SELECT owner FROM saga_outbox.saga_mail) o
	WHERE owner NOT IN (SELECT oid FROM pg_roles) AND (old_owner IS NULL
		OR saga_outbox.owner_name(owner) IN (btrim(old_owner), quote_ident(old_owner), lower(btrim(old_owner))));
	IF old_owner IS NOT NULL AND cardinality(owners) IS DISTINCT FROM 1 THEN
		RAISE 'there is no work of a missing role "%"', old_owner USING ERRCODE = 'undefined_object',
			HINT = 'Write the role exactly as the check "owners" in saga_outbox.health does.';
	END IF;

	PERFORM saga_outbox.begin_change(name, retry_now => true) FROM saga_outbox.sink_definitions WHERE owner::oid = ANY (owners);
	UPDATE saga_outbox.sink_definitions SET owner = new_owner WHERE owner::oid = ANY (owners);
	GET DIAGNOSTICS moved = ROW_COUNT;
	PERFORM saga_outbox.request(NULL);
	RETURN moved + saga_outbox.move_sagas(owners, new_owner, NULL);
END $$;
