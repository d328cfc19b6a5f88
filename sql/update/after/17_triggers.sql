
CREATE EVENT TRIGGER saga_outbox_ddl_start ON ddl_command_start EXECUTE FUNCTION saga_outbox.around_ddl();
CREATE EVENT TRIGGER saga_outbox_ddl_end ON ddl_command_end EXECUTE FUNCTION saga_outbox.around_ddl();

-- They fire whatever session_replication_role is.
ALTER EVENT TRIGGER saga_outbox_partitions ENABLE ALWAYS;
ALTER EVENT TRIGGER saga_outbox_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER saga_outbox_ddl_end ENABLE ALWAYS;

SELECT saga_outbox.repair_triggers(tgrelid) FROM (
	SELECT DISTINCT tgrelid FROM pg_trigger
	WHERE tgfoid IN ('saga_outbox.capture_change'::regproc, 'saga_outbox.record_undo'::regproc) ORDER BY 1) watched;
