
CREATE FUNCTION saga_outbox.read_log(after text, topics text[], max_messages integer)
RETURNS TABLE (
	slot uuid, enqueued_at timestamptz, is_json boolean, topic text, key text, body bytea,
	headers jsonb, expires_at timestamptz, max_attempts integer, delayed_id uuid,
	deliver_at timestamptz, cursor text)
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_read_log';

CREATE FUNCTION @extschema@.outbox_read(
	after text DEFAULT NULL, topics text[] DEFAULT '{*}', max_messages integer DEFAULT 100)
RETURNS TABLE (
	id uuid, topic text, key text, headers jsonb, payload jsonb, enqueued_at timestamptz,
	payload_bytes bytea, deliver_at timestamptz, expires_at timestamptz, cursor text)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
	SELECT coalesce(m.delayed_id, m.slot), m.topic, m.key, coalesce(m.headers, '{}'),
		saga_outbox.json_payload(m.is_json, m.body), m.enqueued_at,
		saga_outbox.bytes_payload(m.is_json, m.body), m.deliver_at, m.expires_at, m.cursor
	FROM saga_outbox.read_log(after, topics, max_messages) m;
END;

CREATE FUNCTION @extschema@.outbox_last_cursor() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_last_cursor';
