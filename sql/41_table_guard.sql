
CREATE FUNCTION saga_outbox.guard_own_tables() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_guard_own_tables';

CREATE EVENT TRIGGER saga_outbox_own_tables ON ddl_command_start WHEN TAG IN ('ALTER TABLE', 'CREATE TRIGGER')
EXECUTE FUNCTION saga_outbox.guard_own_tables();
