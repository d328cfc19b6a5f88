
-- The messages that a transaction has erased, until it commits.
CREATE TABLE saga_outbox.erasures (
	ids uuid[] NOT NULL
);
