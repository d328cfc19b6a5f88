
ALTER TABLE saga_outbox.saga_runs
	ADD set_aside_from text, ADD last_error text, ADD error_kind text, ADD retrying boolean, ADD late_from timestamptz;
CREATE INDEX saga_runs_late ON saga_outbox.saga_runs (late_from) WHERE late_from IS NOT NULL;
ALTER TABLE saga_outbox.saga_entries ADD error_kind text;
ALTER TABLE saga_outbox.saga_mail ADD error_kind text, ADD news text, ADD message uuid;

CREATE TABLE saga_outbox.saga_mail_aside (LIKE saga_outbox.saga_mail);
CREATE INDEX saga_mail_aside_saga ON saga_outbox.saga_mail_aside (saga_id, sent_at);

CREATE TABLE saga_outbox.overdue_alerted (
	through timestamptz NOT NULL
);
