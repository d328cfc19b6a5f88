-- A consumer that rebuilds a captured table from its messages, as docs/capture.md says to.

-- The last message of each key since the last truncation of the whole table.
CREATE FUNCTION replayed(topic text) RETURNS SETOF jsonb LANGUAGE sql AS $$
	WITH log AS MATERIALIZED (
		SELECT key, payload, row_number() OVER (ORDER BY id) AS n FROM saga_outbox.messages m WHERE m.topic = replayed.topic),
	latest AS (
		SELECT DISTINCT ON (key) payload FROM log
		WHERE key IS NOT NULL
			AND n > (SELECT coalesce(max(n), 0) FROM log WHERE payload ->> 'op' = 'truncate' AND NOT payload ? 'partition')
		ORDER BY key, n DESC)
	SELECT payload -> 'after' FROM latest WHERE payload ->> 'op' <> 'delete'
$$;

CREATE FUNCTION json_or_null(value anyelement) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	RETURN to_jsonb(value);
EXCEPTION WHEN data_exception THEN
	RETURN NULL;
END $$;

CREATE FUNCTION without_nulls(object jsonb) RETURNS text LANGUAGE sql
RETURN (SELECT coalesce(jsonb_object_agg(key, value), '{}')::text FROM jsonb_each(object) WHERE value <> 'null');

-- "exact", or how the copy differs from the table.
CREATE FUNCTION replay(relation regclass, topic text, columns text[] DEFAULT NULL) RETURNS text LANGUAGE plpgsql
SET timezone = 'UTC' AS $$
DECLARE
	copy text[] := ARRAY(SELECT without_nulls(r) FROM replayed(topic) r ORDER BY 1);
	rows text[];
BEGIN
	EXECUTE format('SELECT ARRAY(SELECT without_nulls(jsonb_build_object(%s)) FROM %s ORDER BY 1)',
		(SELECT string_agg(format('%L, json_or_null(%1$I)', attname), ', ') FROM pg_attribute
			WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND coalesce(attname = ANY (columns), true)),
		relation)
	INTO rows;
	RETURN CASE WHEN copy = rows THEN 'exact' ELSE format('the table has %s, and the copy %s', rows, copy) END;
END $$;

-- The messages since the last call, as in "update 1 (alter), truncate".
CREATE TABLE seen (id uuid);
CREATE FUNCTION news() RETURNS text LANGUAGE sql AS $$
	WITH fresh AS (SELECT * FROM saga_outbox.messages WHERE id NOT IN (TABLE public.seen)),
	noted AS (INSERT INTO public.seen SELECT id FROM fresh)
	SELECT string_agg(concat_ws(' ', payload ->> 'op', key, payload ->> 'partition', '(' || (payload ->> 'cause') || ')'),
		', ' ORDER BY id)
	FROM fresh
$$;
