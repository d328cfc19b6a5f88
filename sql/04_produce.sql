
CREATE FUNCTION @extschema@.outbox_enqueue(
	topic text, payload jsonb, key text DEFAULT NULL, headers jsonb DEFAULT NULL,
	dedupe_key text DEFAULT NULL, deliver_at timestamptz DEFAULT NULL,
	expires_at timestamptz DEFAULT NULL, max_attempts integer DEFAULT NULL,
	lock_key boolean DEFAULT false)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_enqueue';

CREATE FUNCTION @extschema@.outbox_enqueue_bytes(
	topic text, payload bytea, key text DEFAULT NULL, headers jsonb DEFAULT NULL,
	dedupe_key text DEFAULT NULL, deliver_at timestamptz DEFAULT NULL,
	expires_at timestamptz DEFAULT NULL, max_attempts integer DEFAULT NULL,
	lock_key boolean DEFAULT false)
RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'saga_outbox_enqueue_bytes';

-- Returns the id of the message that owns the key.  A rival that has not committed is waited for.
CREATE FUNCTION saga_outbox.claim_dedupe_key(topic text, dedupe_key text, id uuid, due_at timestamptz)
RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	first_id uuid;
BEGIN
	LOOP
		INSERT INTO saga_outbox.dedupe_keys VALUES (topic, dedupe_key, id, due_at) ON CONFLICT DO NOTHING;
		IF FOUND THEN
			RETURN id;
		END IF;
		SELECT d.id INTO first_id FROM saga_outbox.dedupe_keys d
		WHERE d.topic = topic COLLATE "C" AND d.dedupe_key = dedupe_key COLLATE "C";
		IF FOUND THEN
			RETURN first_id;
		END IF;
	END LOOP;
END $$;

-- The message gives up its dedupe key, so that it can be enqueued again.
CREATE FUNCTION @extschema@.outbox_cancel(id uuid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	due timestamptz;
BEGIN
	PERFORM saga_outbox.require(id IS NOT NULL, 'id'), saga_outbox.commit_together();
	UPDATE saga_outbox.scheduled SET cancelled_at = clock_timestamp()
	WHERE slot = id AND cancelled_at IS NULL AND deliver_at > clock_timestamp()
	RETURNING deliver_at INTO due;
	DELETE FROM saga_outbox.dedupe_keys d WHERE d.due_at = due AND d.id = id;
	RETURN due IS NOT NULL;
END $$;
