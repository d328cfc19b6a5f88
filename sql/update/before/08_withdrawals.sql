
CREATE TABLE saga_outbox.withdrawals (
	id uuid NOT NULL,
	sink_id integer,
	key text COLLATE "C"
);
CREATE INDEX withdrawals_sink ON saga_outbox.withdrawals (sink_id);
