-- The shop of both order examples.

\set ON_ERROR_STOP on
CREATE EXTENSION saga_outbox;

CREATE TABLE stock (item text PRIMARY KEY, count int NOT NULL CHECK (count >= 0));
CREATE TABLE couriers (country text PRIMARY KEY, courier text NOT NULL);
CREATE TABLE orders (
	id int PRIMARY KEY,
	item text NOT NULL REFERENCES stock,
	quantity int NOT NULL CHECK (quantity > 0),
	total numeric NOT NULL,
	country text NOT NULL
);
CREATE TABLE shipments (order_id int PRIMARY KEY REFERENCES orders, courier text NOT NULL);

INSERT INTO stock VALUES ('lamp', 10);
INSERT INTO couriers VALUES ('NL', 'bicycle');
