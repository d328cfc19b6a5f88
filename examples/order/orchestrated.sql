-- An order as a saga: reserve stock here, charge over HTTP, then ship.
--
-- Usage: psql -v url=URL -f orchestrated.sql, where payments.mjs serves URL.

\ir shop.sql

-- The table's constraint refuses an order for more than there is.
CREATE FUNCTION reserve(step jsonb) RETURNS void LANGUAGE sql AS $$
	UPDATE stock SET count = count - (step #>> '{input,quantity}')::int WHERE item = step #>> '{input,item}'
$$;

CREATE FUNCTION put_back(step jsonb) RETURNS void LANGUAGE sql AS $$
	UPDATE stock SET count = count + (step #>> '{input,quantity}')::int WHERE item = step #>> '{input,item}'
$$;

CREATE FUNCTION ship(step jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO shipments
	SELECT (step #>> '{input,id}')::int, courier FROM couriers WHERE country = step #>> '{input,country}';
	IF NOT FOUND THEN
		RAISE 'no courier goes to %', step #>> '{input,country}';
	END IF;
END $$;

SELECT outbox_create_sink('payments', 'http', jsonb_build_object('url', :'url'), topics => '{}');
SELECT saga_define('place_order', '[
	{"name": "reserve", "action": {"sql": "reserve"}, "compensation": {"sql": "put_back"}},
	{"name": "charge",  "action": {"sink": "payments", "path": "/charge"},
	                    "compensation": {"sink": "payments", "path": "/refund"}},
	{"name": "ship",    "action": {"sql": "ship"}}
]', '{"deadline": "10 min"}');

-- The orders and their sagas commit together, or not at all.
BEGIN;
\ir orders.sql
SELECT saga_start('place_order', to_jsonb(orders), key => 'order-' || id) FROM orders;
COMMIT;

SELECT key, saga_wait(id) FROM saga_outbox.sagas ORDER BY key;
SELECT s.key, l.step, l.op, l.outcome, l.detail
FROM saga_outbox.sagas s JOIN saga_outbox.saga_log l ON l.saga_id = s.id ORDER BY s.key, l.seq;
TABLE stock;
