
ALTER TABLE saga_outbox.parked ADD COLUMN replayed_at timestamptz;
