
-- Messages that were gone from the log when a sink came to them: see src/delivery/losses.h.
CREATE TABLE saga_outbox.losses (
	sink_id integer NOT NULL,
	positions int8multirange NOT NULL,
	noticed_at timestamptz NOT NULL DEFAULT now(),
	discarded boolean NOT NULL DEFAULT false
);

-- True if this is news.  Without an installation every table is being emptied, which loses nothing.
CREATE FUNCTION saga_outbox.record_loss(sink integer, missing int8multirange) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
	is_first boolean := NOT EXISTS (SELECT FROM saga_outbox.losses WHERE sink_id = sink AND NOT discarded);
BEGIN
	INSERT INTO saga_outbox.losses SELECT sink, missing FROM saga_outbox.installation;
	RETURN FOUND AND is_first;
END $$;
