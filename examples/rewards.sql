-- Reward points, granted once per order however many messages mention it.
--
-- Usage: psql -f rewards.sql

\set ON_ERROR_STOP on
CREATE EXTENSION saga_outbox;

CREATE TABLE points (customer text PRIMARY KEY, balance int NOT NULL);

-- The claim is on the order, not on the message, and commits with the points.
CREATE FUNCTION grant_points(message jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF inbox_claim('rewards', message #>> '{payload,order_id}') THEN
		INSERT INTO points VALUES (message #>> '{payload,customer}', (message #>> '{payload,total}')::numeric / 10)
		ON CONFLICT (customer) DO UPDATE SET balance = points.balance + excluded.balance;
	END IF;
END $$;

SELECT outbox_create_sink('rewards', 'sql', '{"function": "grant_points"}', topics => '{order.paid}');

SELECT outbox_enqueue('order.paid', '{"order_id": 1, "customer": "ada", "total": 120}');
SELECT outbox_enqueue('order.paid', '{"order_id": 2, "customer": "ada", "total": 30}');
SELECT outbox_enqueue('order.paid', '{"order_id": 3, "customer": "bob", "total": 50}');

-- The payment provider reports order 1 a second time.
SELECT outbox_enqueue('order.paid', '{"order_id": 1, "customer": "ada", "total": 120}');

-- A payment that rolls back earns nothing.
BEGIN;
SELECT outbox_enqueue('order.paid', '{"order_id": 4, "customer": "bob", "total": 900}');
ROLLBACK;

SELECT outbox_wait('rewards');
SELECT * FROM points ORDER BY customer;
