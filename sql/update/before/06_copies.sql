
CREATE TABLE saga_outbox.servers (
	database oid NOT NULL,
	system_id bigint NOT NULL,
	timeline bigint NOT NULL,
	backup bigint,
	inode bigint,
	created bigint,
	noted_at timestamptz NOT NULL
);

CREATE TABLE saga_outbox.missing_roles (
	number oid NOT NULL,
	name text NOT NULL
);

CREATE UNIQUE INDEX installation_only_one ON saga_outbox.installation ((true));

ALTER TABLE saga_outbox.holds DROP CONSTRAINT holds_reason_check,
	ADD CHECK (reason IN ('operator', 'restore', 'copy', 'directory', 'recovery'));

DROP FUNCTION saga_outbox.adopt_sagas;
