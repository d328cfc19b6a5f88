
-- A copy of a database or of a data directory must not call production, and a failover must not stop it.
-- So a database records each server that it has run on, and compares a new one with the last.

-- Rows are only added, so that sessions and the dispatcher never wait for each other here.
CREATE TABLE saga_outbox.servers (
	database oid NOT NULL,
	system_id bigint NOT NULL,
	timeline bigint NOT NULL,
	backup bigint,
	inode bigint,
	created bigint,
	noted_at timestamptz NOT NULL
);

-- See src/storage/server_marks.c.  The timeline is NULL on a standby.
CREATE FUNCTION saga_outbox.server_marks(
	OUT system_id bigint, OUT timeline bigint, OUT backup bigint, OUT backup_timeline bigint, OUT inode bigint, OUT created bigint)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'saga_outbox_server_marks';

CREATE FUNCTION saga_outbox.recovered_since(timeline bigint) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'saga_outbox_recovered_since';

CREATE FUNCTION saga_outbox.this_database() RETURNS oid
LANGUAGE sql STABLE
RETURN (SELECT oid FROM pg_database WHERE datname = current_database());

CREATE FUNCTION saga_outbox.server_is_noted() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
	RETURN EXISTS (
		SELECT FROM saga_outbox.servers s, saga_outbox.server_marks() here
		WHERE (s.database, s.system_id, s.timeline, s.backup, s.inode, s.created) IS NOT DISTINCT FROM
			(saga_outbox.this_database(), here.system_id, here.timeline, here.backup, here.inode, here.created));
END $$;

-- What kind of copy this database is, if it is one.  Only for a server that has not been noted.
CREATE FUNCTION saga_outbox.kind_of_copy() RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
	here record := saga_outbox.server_marks();
	last saga_outbox.servers;
BEGIN
	IF NOT EXISTS (SELECT FROM saga_outbox.servers WHERE database = saga_outbox.this_database()) THEN
		RETURN (SELECT 'copy' FROM saga_outbox.servers LIMIT 1);
	ELSIF here.timeline IS NULL THEN
		RETURN NULL;
	END IF;

	-- pg_upgrade moves the data into a new system, which starts on timeline 1 and from no backup.
	SELECT * INTO last FROM saga_outbox.servers WHERE database = saga_outbox.this_database() AND system_id = here.system_id
	ORDER BY timeline DESC, noted_at DESC LIMIT 1;
	last.timeline := coalesce(last.timeline, 1);

	-- A standby is a copy too, but its promotion begins a timeline later than its backup's and the last one noted.
	-- Some file systems renumber their files, so a new number counts only with a new time of creation.
	RETURN CASE
		WHEN saga_outbox.recovered_since(last.timeline) THEN 'recovery'
		WHEN here.backup IS NOT NULL AND here.backup IS DISTINCT FROM last.backup
			AND here.timeline IN (last.timeline, here.backup_timeline) THEN 'directory'
		WHEN here.timeline = last.timeline AND here.inode <> last.inode AND here.created <> last.created THEN 'directory'
	END;
END $$;

-- The hold that is due and has no row yet.  It is stable so that one snapshot answers every part.
CREATE FUNCTION saga_outbox.unnoted_hold() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
	IF saga_outbox.server_is_noted() THEN
		RETURN NULL;
	ELSIF EXISTS (SELECT FROM saga_outbox.sink_definitions) OR EXISTS (SELECT FROM saga_outbox.saga_definitions)
		OR EXISTS (SELECT FROM saga_outbox.saga_runs WHERE definition_id IS NULL AND ended_at IS NULL)
	THEN
		RETURN saga_outbox.kind_of_copy();
	END IF;
	RETURN NULL;
END $$;

-- Makes the verdict last, since the marks do not.  The dispatcher calls it as it starts, and so does whoever
-- adds a sink or a saga, which must not be taken for one that was copied.  True if there was nothing to do.
CREATE FUNCTION saga_outbox.note_server() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	reason text;
BEGIN
	IF saga_outbox.server_is_noted() THEN
		RETURN true;
	END IF;

	-- It takes turns with outbox_activate().
	LOCK saga_outbox.holds IN ROW EXCLUSIVE MODE;
	reason := saga_outbox.unnoted_hold();
	IF reason IS NOT NULL THEN
		PERFORM saga_outbox.add_hold(reason);
		RAISE LOG 'saga_outbox in database "%" is %', current_database(), saga_outbox.describe_hold(reason) USING
			HINT = 'Check that the sinks are meant for this database, then run outbox_activate().';
	END IF;
	INSERT INTO saga_outbox.servers
	SELECT saga_outbox.this_database(), system_id, timeline, backup, inode, created, clock_timestamp() FROM saga_outbox.server_marks();
	RETURN false;
END $$;

INSERT INTO saga_outbox.servers
SELECT saga_outbox.this_database(), system_id, timeline, backup, inode, created, now() FROM saga_outbox.server_marks();
