-- A bank of the money test.  Both servers have one.

CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
INSERT INTO accounts SELECT id, 100000 FROM generate_series(1, 20) id;

-- An SQL step.  The saga's input has, under the step's name, an account and the amount to add to it.
-- It is not idempotent, so a repeat shows in the balance.
CREATE FUNCTION book(step jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	entry jsonb := step -> 'input' -> (step ->> 'step');
BEGIN
	UPDATE accounts
	SET balance = balance + (entry -> 'amount')::int * CASE step ->> 'op' WHEN 'action' THEN 1 ELSE -1 END
	WHERE id = (entry -> 'account')::int;
	IF NOT FOUND THEN
		RAISE 'no such account';
	END IF;
END $$;

-- The same as a remote step, which returns an HTTP status.
CREATE FUNCTION serve(step jsonb) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	IF saga_barrier(step ->> 'saga_id', step ->> 'step', step ->> 'op') THEN
		PERFORM book(step);
	END IF;
	RETURN 200;
EXCEPTION WHEN raise_exception OR check_violation THEN
	RETURN 409;
END $$;

-- An SQL sink that answers every question twice.
CREATE FUNCTION review(envelope jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT saga_reply((question ->> 'saga_id')::uuid, 'review', 'action', (question #> '{input,approved}')::boolean)
	FROM jsonb_extract_path(envelope, 'payload') question, generate_series(1, 2)
$$;
