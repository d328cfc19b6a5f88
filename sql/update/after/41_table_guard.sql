
CREATE EVENT TRIGGER saga_outbox_own_tables ON ddl_command_start WHEN TAG IN ('ALTER TABLE', 'CREATE TRIGGER')
EXECUTE FUNCTION saga_outbox.guard_own_tables();
