-- The receiving bank. Requests can reach it twice, late or out of order, so each passes the barrier
-- in the transaction that moves the money.
--
-- Usage: psql -f south.sql

\set ON_ERROR_STOP on
CREATE EXTENSION saga_outbox;

-- A balance may go below zero, because taking a credit back must never be refused.
CREATE TABLE accounts (name text PRIMARY KEY, balance numeric NOT NULL);
INSERT INTO accounts VALUES ('bob', 10);

-- The sign is 1 for the action and -1 for its compensation.
CREATE FUNCTION book(step jsonb, sign int) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	receipt jsonb;
BEGIN
	IF saga_barrier(step ->> 'saga_id', step ->> 'step', step ->> 'op') THEN
		UPDATE accounts SET balance = balance + sign * (step #>> '{input,amount}')::numeric
		WHERE name = step #>> '{input,to}'
		RETURNING jsonb_build_object('receipt', gen_random_uuid()) INTO receipt;
		IF NOT FOUND THEN
			RAISE 'no account is named %', step #>> '{input,to}';
		END IF;
	END IF;
	-- A repeat gets the receipt of the first time.
	RETURN saga_barrier_result(step ->> 'saga_id', step ->> 'step', step ->> 'op', receipt);
END $$;
