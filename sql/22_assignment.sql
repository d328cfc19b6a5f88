
-- How sinks are assigned to a database's dispatchers: see src/delivery/assign.h.

-- The numbers of the dispatchers that should deliver to a sink.
CREATE FUNCTION saga_outbox.assignees(sink integer, dispatchers integer) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
	-- Splitting thousands of sinks would multiply their connections and spread the work no better.
	split_by_default CONSTANT integer := 8;
	s record;
BEGIN
	SELECT most_shares, options ->> 'split' IS NOT NULL AS asked INTO s FROM saga_outbox.sink_definitions WHERE id = sink;
	IF s.most_shares = 0 OR dispatchers = 1 THEN
		RETURN '{0}';
	ELSIF s.most_shares > 1 AND (s.asked OR sink IN (
		SELECT id FROM saga_outbox.sink_definitions WHERE most_shares > 1 ORDER BY id LIMIT split_by_default))
	THEN
		RETURN ARRAY(SELECT generate_series(0, least(s.most_shares, dispatchers) - 1));
	END IF;
	RETURN ARRAY[sink % dispatchers];
END $$;

CREATE FUNCTION saga_outbox.is_misassigned(sink integer, dispatchers integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
	RETURN saga_outbox.assignees(sink, dispatchers) <> ARRAY(
		SELECT CASE WHEN NOT released THEN dispatcher END FROM saga_outbox.progress WHERE sink_id = sink ORDER BY dispatcher);
END $$;

CREATE FUNCTION saga_outbox.positions_in_lanes(positions int8multirange, lanes bigint) RETURNS int8multirange
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'saga_outbox_positions_in_lanes';

-- Replaces the sink's shares, if they are wrong and nobody has them.  "running" has a bit for each dispatcher.
CREATE FUNCTION saga_outbox.assign_shares(sink integer, dispatchers integer, running integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	assignees integer[] := saga_outbox.assignees(sink, dispatchers);
	ordinals bigint[]; -- by lane
	total record;
	latest saga_outbox.progress;
BEGIN
	SELECT range_agg(unsettled) AS unsettled, sum(delivered) AS delivered, max(retry_at) AS retry_at,
		coalesce(max(state) FILTER (WHERE state <> 'active'), 'active') AS state, -- throttled comes first
		bool_or(down_alerted) AS down_alerted, bool_or(backlog_alerted) AS backlog_alerted,
		bool_and(released OR running & (1 << dispatcher) = 0) AS is_free
	INTO total FROM saga_outbox.progress WHERE sink_id = sink;
	IF total.is_free IS NOT TRUE OR NOT saga_outbox.is_misassigned(sink, dispatchers) THEN
		RETURN;
	END IF;

	ordinals := ARRAY(
		SELECT c.ordinal FROM saga_outbox.progress p, saga_outbox.lane_cursors(p) c, generate_series(0, 63) lane
		WHERE p.sink_id = sink AND c.lanes & (1::bigint << lane) <> 0 ORDER BY lane);
	SELECT * INTO latest FROM saga_outbox.progress WHERE sink_id = sink ORDER BY last_error_at DESC NULLS LAST LIMIT 1;
	DELETE FROM saga_outbox.progress WHERE sink_id = sink;

	INSERT INTO saga_outbox.progress (sink_id, dispatcher, released, lanes, ordinal, ahead, unsettled, delivered,
		state, retry_at, last_error, error_kind, last_error_at, down_alerted, backlog_alerted)
	SELECT sink, c.dispatcher, false, own.lanes, own.lowest, CASE WHEN own.lowest < own.highest THEN own.ordinals END,
		saga_outbox.positions_in_lanes(total.unsettled, own.lanes), CASE WHEN c.place = 1 THEN total.delivered ELSE 0 END,
		total.state, total.retry_at, latest.last_error, latest.error_kind, latest.last_error_at, total.down_alerted, total.backlog_alerted
	FROM unnest(assignees) WITH ORDINALITY c (dispatcher, place), LATERAL (
		SELECT bit_or(1::bigint << lane) FILTER (WHERE is_own), min(ordinals[lane + 1]) FILTER (WHERE is_own),
			max(ordinals[lane + 1]) FILTER (WHERE is_own), array_agg(CASE WHEN is_own THEN ordinals[lane + 1] ELSE 0 END)
		FROM generate_series(0, 63) lane, LATERAL (SELECT lane % cardinality(assignees) = c.place - 1) o (is_own)
	) own (lanes, lowest, highest, ordinals);

	INSERT INTO saga_outbox.requests (sink_id, dispatcher) SELECT sink, d FROM unnest(assignees) d WHERE d > 0;
END $$;
