
ALTER TABLE saga_outbox.progress ADD COLUMN error_kind text;
ALTER TABLE saga_outbox.parked ADD COLUMN error_kind text;
