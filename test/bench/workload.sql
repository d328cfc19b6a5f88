-- The application that every side serves.

CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer int NOT NULL,
    total numeric NOT NULL,
    status text NOT NULL
);

CREATE FUNCTION bench_key(n bigint) RETURNS text
RETURN 'customer-' || (n % 50000)::text;

-- 230 bytes as text. The receiver reads the serial number "n" and the microsecond time "at".
CREATE FUNCTION bench_payload(n bigint) RETURNS jsonb
RETURN jsonb_build_object(
    'n', n,
    'at', (date_part('epoch', clock_timestamp()) * 1000000)::bigint,
    'status', 'paid',
    'total', 129.95,
    'currency', 'EUR',
    'email', 'customer@example.com',
    'note', repeat('x', 100 - length(n::text)));

CREATE FUNCTION bench_messages(first bigint, last bigint) RETURNS TABLE (key text, payload jsonb)
BEGIN ATOMIC
    SELECT bench_key(n), bench_payload(n) FROM generate_series(first, last) AS n;
END;
