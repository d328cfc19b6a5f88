
-- From PostgreSQL 16 on, a module hides its functions from others unless it is built to show them.
CREATE FUNCTION saga_outbox.citus_is_callable() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_citus_is_callable';

CREATE FUNCTION saga_outbox.citus_findings() RETURNS SETOF saga_outbox.finding
LANGUAGE sql
BEGIN ATOMIC
	SELECT saga_outbox.verdict('citus', 'writes to shards commit together with messages and steps',
		CASE WHEN NOT saga_outbox.citus_is_callable()
			THEN 'this build of Citus hides its functions, so a crash can keep a write to a shard and lose its message or repeat its step' END,
		'Build Citus with "make CFLAGS_SL_MODULE=", install it and restart the server.')
	FROM pg_extension WHERE extname = 'citus';
END;
