
-- Sagas that 0.1.0 left are all among the timers, and move to their queue when they are next due.
ALTER TABLE saga_outbox.saga_runs ADD function_at timestamptz, ADD blocked_since timestamptz, ADD saved_at timestamptz;
CREATE INDEX saga_runs_steps ON saga_outbox.saga_runs (owner, definition_id NULLS FIRST, function_at) WHERE function_at IS NOT NULL;
