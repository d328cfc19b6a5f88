
-- Messages that were gone from the log when a sink came to them: see src/delivery/losses.h.
CREATE TABLE saga_outbox.losses (
	sink_id integer NOT NULL,
	positions int8multirange NOT NULL,
	noticed_at timestamptz NOT NULL DEFAULT now(),
	discarded boolean NOT NULL DEFAULT false
);

DROP FUNCTION saga_outbox.release_keys, saga_outbox.record_verdicts;

DELETE FROM saga_outbox.dedupe_keys d USING saga_outbox.scheduled m
WHERE m.slot = d.id AND m.cancelled_at IS NOT NULL AND m.expires_at IS DISTINCT FROM '-infinity';
