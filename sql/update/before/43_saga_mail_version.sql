
ALTER TABLE saga_outbox.saga_mail ADD definition_id integer;
ALTER TABLE saga_outbox.saga_mail_aside ADD definition_id integer;
