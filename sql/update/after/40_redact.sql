
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON saga_outbox.erasures
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION saga_outbox.erase_parked();
ALTER TABLE saga_outbox.erasures ENABLE ALWAYS TRIGGER at_commit;
