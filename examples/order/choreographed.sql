-- The same order with no coordinator: each service is a SQL sink that reacts to the others' events.
--
--   order.placed -> stock.reserved -> payment.taken -> order.shipped
--        |                |                 |
--   stock.short    payment.declined   shipping.refused -> payment.refunded
--
-- A SQL sink runs once per message. The inbox makes that once per order, even if an event is
-- published twice or replayed.
--
-- Usage: psql -f choreographed.sql

\ir shop.sql

CREATE TABLE payments (order_id int PRIMARY KEY, charged numeric NOT NULL, refunded numeric NOT NULL DEFAULT 0);

-- An order is its events' key, so each service sees them in order.
CREATE FUNCTION announce(topic text, o orders) RETURNS uuid
RETURN outbox_enqueue(topic, to_jsonb(o), key => o.id::text);

-- The event's order, or NULL if this service has seen that event for it before.
CREATE FUNCTION claim_order(service text, event jsonb) RETURNS orders LANGUAGE sql AS $$
	SELECT CASE WHEN inbox_claim(service, concat(event ->> 'topic', ' ', event ->> 'key'))
		THEN jsonb_populate_record(NULL::orders, event -> 'payload') END
$$;

-- A service says no with an event. An error would only have the message retried.
CREATE FUNCTION inventory(event jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	o orders := claim_order('inventory', event);
BEGIN
	IF o IS NULL THEN
		RETURN;
	ELSIF event ->> 'topic' = 'order.placed' THEN
		UPDATE stock SET count = count - o.quantity WHERE item = o.item AND count >= o.quantity;
		PERFORM announce(CASE WHEN FOUND THEN 'stock.reserved' ELSE 'stock.short' END, o);
	ELSE
		UPDATE stock SET count = count + o.quantity WHERE item = o.item;
	END IF;
END $$;

CREATE FUNCTION billing(event jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	o orders := claim_order('billing', event);
	card_limit CONSTANT numeric := 100;
BEGIN
	IF o IS NULL THEN
		RETURN;
	ELSIF event ->> 'topic' = 'shipping.refused' THEN
		UPDATE payments SET refunded = refunded + charged WHERE order_id = o.id;
		PERFORM announce('payment.refunded', o);
	ELSIF o.total > card_limit THEN
		PERFORM announce('payment.declined', o);
	ELSE
		INSERT INTO payments VALUES (o.id, o.total);
		PERFORM announce('payment.taken', o);
	END IF;
END $$;

CREATE FUNCTION shipping(event jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	o orders := claim_order('shipping', event);
BEGIN
	IF o IS NOT NULL THEN
		INSERT INTO shipments SELECT o.id, courier FROM couriers WHERE country = o.country;
		PERFORM announce(CASE WHEN FOUND THEN 'order.shipped' ELSE 'shipping.refused' END, o);
	END IF;
END $$;

SELECT outbox_create_sink('inventory', 'sql', '{"function": "inventory"}',
	topics => '{order.placed, payment.declined, payment.refunded}');
SELECT outbox_create_sink('billing', 'sql', '{"function": "billing"}', topics => '{stock.reserved, shipping.refused}');
SELECT outbox_create_sink('shipping', 'sql', '{"function": "shipping"}', topics => '{payment.taken}');

BEGIN;
\ir orders.sql
SELECT announce('order.placed', orders) FROM orders;
COMMIT;

-- A wait covers what was committed before it, and the longest chain has five reactions.
SELECT bool_and(outbox_wait()) AS settled FROM generate_series(1, 5);
SELECT key AS "order", string_agg(topic, ', ' ORDER BY enqueued_at) AS events
FROM saga_outbox.messages GROUP BY key ORDER BY key;
TABLE stock;
