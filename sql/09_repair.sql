
-- What an operator does about messages that have failed, or that a receiver has lost.

CREATE FUNCTION @extschema@.outbox_retry_now(sink text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	target saga_outbox.sink_definitions := saga_outbox.begin_change(sink, retry_now => true);
BEGIN
	UPDATE saga_outbox.parked SET next_attempt_at = now() WHERE sink_id = target.id AND next_attempt_at > now();
END $$;

-- Gives dead and retrying messages a new status: 'blocked' to send them again, or one that ends them.
CREATE FUNCTION saga_outbox.settle_failed(sink text, message uuid, everything boolean, new_status text)
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
	target saga_outbox.sink_definitions;
	again boolean := new_status = 'blocked';
	keys text[];
	changed bigint;
BEGIN
	IF (message IS NOT NULL) = (everything IS TRUE) THEN
		RAISE 'pass either a message id or everything => true' USING ERRCODE = 'invalid_parameter_value';
	END IF;
	PERFORM saga_outbox.refresh();
	target := saga_outbox.begin_change(sink, retry_now => again);

	WITH settled AS (
		UPDATE saga_outbox.parked
		SET status = CASE WHEN again AND key IS NULL THEN 'pending' ELSE new_status END,
			next_attempt_at = CASE WHEN again AND key IS NULL THEN now() END,
			attempts = CASE WHEN again THEN 0 ELSE attempts END,
			ended_at = CASE WHEN NOT again THEN now() END,
			holds = again
		WHERE sink_id = target.id AND (everything OR id = message)
			AND NOT starts_with(topic, 'saga_outbox.call.') -- its saga is waiting for the answer
			AND (status IN ('dead', 'retrying') OR (id = message AND ended_at IS NULL AND NOT again))
		RETURNING key)
	SELECT count(*), array_agg(DISTINCT key) INTO changed, keys FROM settled;
	PERFORM saga_outbox.release_keys(target.id, keys);

	IF new_status = 'delivered' THEN
		UPDATE saga_outbox.sink_definitions SET reconciled = reconciled + changed WHERE id = target.id;
	ELSIF new_status = 'discarded' AND everything THEN
		UPDATE saga_outbox.losses SET discarded = true WHERE sink_id = target.id;
	END IF;
	RETURN changed;
END $$;

CREATE FUNCTION @extschema@.outbox_redrive(sink text, id uuid DEFAULT NULL, everything boolean DEFAULT false)
RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN saga_outbox.settle_failed(sink, id, everything, 'blocked');

CREATE FUNCTION @extschema@.outbox_discard(sink text, id uuid DEFAULT NULL, everything boolean DEFAULT false)
RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN saga_outbox.settle_failed(sink, id, everything, 'discarded');

CREATE FUNCTION @extschema@.outbox_mark_delivered(sink text, id uuid DEFAULT NULL, everything boolean DEFAULT false)
RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN saga_outbox.settle_failed(sink, id, everything, 'delivered');

-- Messages that are on their way already, dead or past their expiry are left as they are.
CREATE FUNCTION @extschema@.outbox_replay(
	sink text, since timestamptz, until timestamptz DEFAULT NULL, topics text[] DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	target saga_outbox.sink_definitions;
	patterns text[] := saga_outbox.clean_patterns(topics);
	unsequenced int8multirange; -- the fence cannot vouch for these
	keys text[];
	replayed bigint;
	found_again int8multirange;
BEGIN
	PERFORM saga_outbox.require(since IS NOT NULL, 'since');
	IF until < since THEN
		RAISE 'until must not be earlier than since' USING ERRCODE = 'invalid_parameter_value';
	END IF;
	PERFORM saga_outbox.refresh();
	target := saga_outbox.begin_change(sink);
	unsequenced := saga_outbox.positions_after((SELECT coalesce(max(last_ordinal), 0) FROM saga_outbox.batches));

	WITH wanted AS MATERIALIZED (
		SELECT u.positions * s.covers AS positions, u.lanes, s.topics, s.match_headers
		FROM saga_outbox.unread u JOIN saga_outbox.subscriptions s USING (sink_id) WHERE sink_id = target.id),
	added AS (
		INSERT INTO saga_outbox.parked AS p
		SELECT m.*, coalesce(m.delayed_id, m.slot), saga_outbox.slot_position(m.slot),
			CASE WHEN m.key IS NULL THEN now() END, NULL, target.id, 0, true,
			CASE WHEN m.key IS NULL THEN 'pending' ELSE 'blocked' END, NULL, false, clock_timestamp()
		FROM saga_outbox.log m
		WHERE m.enqueued_at >= since AND m.enqueued_at < coalesce(until, 'infinity')
			AND NOT unsequenced @> saga_outbox.slot_position(m.slot)
			AND coalesce(m.expires_at, 'infinity') > now()
			AND saga_outbox.matches(m.topic, m.headers, target.topics, target.match_headers)
			AND (patterns IS NULL OR saga_outbox.matches(m.topic, NULL, patterns, NULL))
			AND NOT EXISTS (
				SELECT FROM wanted w WHERE w.positions @> saga_outbox.slot_position(m.slot) AND saga_outbox.in_lanes(m.slot, m.key, w.lanes)
					AND saga_outbox.matches(m.topic, m.headers, w.topics, w.match_headers))
		ON CONFLICT (id, sink_id) DO UPDATE
		SET status = excluded.status, next_attempt_at = excluded.next_attempt_at, ended_at = NULL,
			attempts = 0, holds = true, last_error = NULL, in_doubt = false, replayed_at = excluded.replayed_at
		WHERE p.ended_at IS NOT NULL
		RETURNING key, position)
	SELECT count(*), array_agg(DISTINCT key), range_agg(int8range(position, position + 1)) INTO replayed, keys, found_again FROM added;
	PERFORM saga_outbox.release_keys(target.id, keys);
	UPDATE saga_outbox.losses SET positions = positions - found_again WHERE sink_id = target.id AND positions && found_again;
	DELETE FROM saga_outbox.losses WHERE sink_id = target.id AND isempty(positions);
	RETURN replayed;
END $$;
