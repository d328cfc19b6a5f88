-- What the calls of lib/calls.js work on. The sink "refused" and the source "shop" are made by their row.

SELECT outbox_create_sink('live', 'notify', '{"channel": "orders", "payload": false}', '{order.*}');
SELECT outbox_create_sink('pulled', 'pull', '{"backoff": "1h"}', '{job}');
SELECT undo_track('shipments');

CREATE FUNCTION succeed(step jsonb) RETURNS jsonb RETURN jsonb '{}';
CREATE FUNCTION refuse(step jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;

SELECT saga_define('quick', '[{"name": "only", "action": {"sql": "succeed"}}]');
SELECT saga_define('expectant', '[{"name": "only", "action": {"signal": "go"}}]');
SELECT saga_define('changing', '[{"name": "only", "action": {"signal": "go"}}]');
SELECT saga_define('sleepy', '[{"name": "only", "action": {"sleep": "1 day"}}]');
SELECT saga_define('asking', '[{"name": "only", "action": {"publish": "question", "await_reply": true}}]');
SELECT saga_define('broken', '[
    {"name": "first", "action": {"sql": "succeed"}, "compensation": {"sql": "refuse"}, "max_attempts": 1},
    {"name": "second", "action": {"sql": "refuse"}}]');

-- Returns the OID of a dropped role that has left an open transaction.
CREATE FUNCTION abandon_work(leaver text) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
    role oid;
BEGIN
    EXECUTE format('CREATE ROLE %I LOGIN', leaver);
    role := leaver::regrole;
    PERFORM saga_outbox.grant_access(role::regrole, 'produce');
    PERFORM set_config('role', leaver, true);
    PERFORM saga_begin(timeout => '1 day');
    RESET ROLE;
    EXECUTE format('DROP OWNED BY %1$I; DROP ROLE %1$I', leaver);
    RETURN role;
END $$;

CREATE FUNCTION change_in_global(gid uuid, first int, last int) RETURNS uuid
BEGIN ATOMIC
    SELECT undo_join(gid);
    INSERT INTO shipments SELECT generate_series(first, last);
    SELECT gid;
END;

-- For each number, ten delivered messages and one of everything else.
CREATE PROCEDURE populate(first int, last int)
BEGIN ATOMIC
    SELECT count(outbox_enqueue('order.paid', payload, key => key))
    FROM bench_messages(10 * first - 9, 10 * last);

    SELECT outbox_enqueue('order.paid', bench_payload(n), deliver_at => now() + '1 day', dedupe_key => n::text),
        outbox_enqueue('bad', bench_payload(n), key => n::text, max_attempts => 1),
        outbox_enqueue('job', bench_payload(n)),
        outbox_prepare('order.paid', bench_payload(n), '{"sql": "succeed"}', '1 day'),
        saga_start('quick', key => 'ended-' || n),
        saga_start('expectant'),
        inbox_claim('old', n::text),
        saga_barrier('old', n::text, 'action')
    FROM generate_series(first, last) AS n;

    SELECT change_in_global(gen_random_uuid(), -last, -first);
END;
