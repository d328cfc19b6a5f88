
-- For src/worker/clock_watch.c, after the clock has stepped back.  Durations are in microseconds.

CREATE FUNCTION saga_outbox.latest_known_time() RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
	RETURN greatest(
		(SELECT checkpoint_time FROM pg_control_checkpoint()),
		(SELECT sequenced_at FROM saga_outbox.batches ORDER BY last_ordinal DESC LIMIT 1),
		(SELECT started_at FROM saga_outbox.saga_runs ORDER BY id DESC LIMIT 1));
END $$;

-- Unless the step has only just happened, a row may be from after it.  Only one that waits for
-- longer than its backoff allows is then known not to be.  Returns whether it has changed any.
CREATE FUNCTION saga_outbox.set_retries_back(
	sink integer, lanes bigint, step bigint, backoff bigint, max_backoff bigint, just_now boolean)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
	WITH waiting AS (
		SELECT id, next_attempt_at, clock_timestamp() + interval '1 microsecond' *
			CASE WHEN attempts = 0 THEN 0 ELSE least(backoff * 2 ^ least(attempts - 1, 63), max_backoff) END AS latest
		FROM saga_outbox.parked
		WHERE sink_id = sink AND next_attempt_at > now() AND saga_outbox.in_lanes(slot, key, lanes)
		FOR UPDATE SKIP LOCKED)
	UPDATE saga_outbox.parked p SET next_attempt_at = least(w.next_attempt_at - step * interval '1 microsecond', w.latest)
	FROM waiting w WHERE p.id = w.id AND p.sink_id = sink AND (just_now OR w.next_attempt_at > w.latest);
	RETURN FOUND;
END $$;

CREATE FUNCTION saga_outbox.sagas_saved_in_future(OUT saga_id uuid, OUT role oid) RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT id, owner::oid FROM saga_outbox.queued_sagas WHERE saved_at > clock_timestamp();
END $$;
