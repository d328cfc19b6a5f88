
-- For functions that write to our tables in a user's transaction without the table layer: see src/util/citus.h.
CREATE FUNCTION saga_outbox.commit_together() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_commit_together';

-- From PostgreSQL 16 on, a module hides its functions from others unless it is built to show them.
CREATE FUNCTION saga_outbox.citus_is_callable() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_citus_is_callable';
