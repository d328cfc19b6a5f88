
-- The dispatcher decides when: see src/delivery/retention.c.

CREATE FUNCTION saga_outbox.truncate_segment(segment integer, through bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('TRUNCATE saga_outbox.log_%s', segment);
	DELETE FROM saga_outbox.censuses WHERE last_ordinal <= through;
	DELETE FROM saga_outbox.retained;
	INSERT INTO saga_outbox.retained VALUES (through);
END $$;

-- Deletes a limited number of expired rows from each table outside the ring; true if more remain.
CREATE FUNCTION saga_outbox.prune(cutoff timestamptz, lowest_in_log bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
	step CONSTANT integer := 2000;
	boundary saga_outbox.batches;
	deleted integer;
	most integer := 0;
BEGIN
	-- positions_after() reads back from the boundary as far as its lowest open position.
	SELECT * INTO boundary FROM saga_outbox.batches WHERE last_ordinal = (SELECT after FROM saga_outbox.retained);
	DELETE FROM saga_outbox.batches
	WHERE highest < boundary.lowest_open AND ctid = ANY (ARRAY(
		SELECT ctid FROM saga_outbox.batches WHERE last_ordinal < boundary.last_ordinal
		ORDER BY last_ordinal LIMIT step));
	GET DIAGNOSTICS most = ROW_COUNT;

	-- Without its row here, a message that is still in the log would count as delivered.
	-- A restore can load these rows before the log, and before anything that holds the database.
	DELETE FROM saga_outbox.parked WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM saga_outbox.parked WHERE ended_at < cutoff AND position < lowest_in_log
			AND sink_id = ANY (ARRAY(
				SELECT s.id FROM saga_outbox.sink_definitions s JOIN saga_outbox.installation i ON i.id = s.installation))
		LIMIT step FOR UPDATE SKIP LOCKED));
	GET DIAGNOSTICS deleted = ROW_COUNT;
	most := greatest(most, deleted);

	DELETE FROM saga_outbox.losses WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM saga_outbox.losses WHERE discarded AND upper(positions) <= lowest_in_log FOR UPDATE SKIP LOCKED));

	DELETE FROM saga_outbox.scheduled WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM saga_outbox.scheduled WHERE cancelled_at < cutoff LIMIT step FOR UPDATE SKIP LOCKED));
	GET DIAGNOSTICS deleted = ROW_COUNT;
	most := greatest(most, deleted);

	DELETE FROM saga_outbox.dedupe_keys WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM saga_outbox.dedupe_keys WHERE due_at < cutoff LIMIT step FOR UPDATE SKIP LOCKED));
	GET DIAGNOSTICS deleted = ROW_COUNT;
	RETURN greatest(most, deleted) = step;
END $$;
