-- A bank of the money test.  Each server has one.

CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, frozen bigint NOT NULL DEFAULT 0, CHECK (balance >= frozen));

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

-- The same with TCC: money that is to leave is frozen first, and none moves before the confirm.
CREATE FUNCTION reserve(step jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	entry jsonb := step -> 'input' -> (step ->> 'step');
	amount int := entry -> 'amount';
BEGIN
	UPDATE accounts
	SET frozen = frozen + greatest(-amount, 0) * CASE step ->> 'op' WHEN 'action' THEN 1 ELSE -1 END,
		balance = balance + CASE step ->> 'op' WHEN 'confirm' THEN amount ELSE 0 END
	WHERE id = (entry -> 'account')::int;
	IF NOT FOUND THEN
		RAISE 'no such account';
	END IF;
END $$;

-- Either as a remote step, which returns an HTTP status.
CREATE FUNCTION serve(step jsonb, work regproc DEFAULT 'book') RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	SET LOCAL synchronous_commit = on;
	IF saga_barrier(step ->> 'saga_id', step ->> 'step', step ->> 'op') THEN
		EXECUTE format('SELECT %s($1)', work) USING step;
	END IF;
	RETURN 200;
EXCEPTION WHEN raise_exception OR check_violation THEN
	RETURN 422;
END $$;

CREATE FUNCTION serve_tcc(step jsonb) RETURNS int LANGUAGE sql RETURN serve(step, 'reserve');

-- The rest is for the coordinator.  A route is the names of two banks, and of a saga.
CREATE TABLE routes (name text);
CREATE FUNCTION route(n int) RETURNS text LANGUAGE sql RETURN (SELECT name FROM routes ORDER BY 1 OFFSET n LIMIT 1);
CREATE TABLE transfers (id uuid, route text, input jsonb);

CREATE PROCEDURE transfer(route text, input jsonb, abandon boolean) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO transfers VALUES (saga_start(route, input), route, input);
	IF abandon THEN
		ROLLBACK;
	END IF;
END $$;

-- An SQL sink that answers every question twice.
CREATE FUNCTION review(envelope jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT saga_reply((question ->> 'saga_id')::uuid, 'review', 'action', (question #> '{input,approved}')::boolean)
	FROM jsonb_extract_path(envelope, 'payload') question, generate_series(1, 2)
$$;
