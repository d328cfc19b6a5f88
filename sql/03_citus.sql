
-- For functions that write to our tables in a user's transaction without the table layer: see src/storage/citus.h.
CREATE FUNCTION saga_outbox.commit_together() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_commit_together';
