// One call of each function and view, for rows/400-calls.js, which makes what they work on.

/**
 * In the SQL, :x is the value of "given", :r that of "call", and :i a number that is new each time.
 * @typedef {object} Call
 * @property {string} [given] an expression that prepares for the call; it is repeated while
 *   the call would get a NULL
 * @property {string} [ready] a condition to wait for before the call
 * @property {string} call the expression that is timed
 * @property {string} [check] a condition that must come true afterwards; by default that :r is true
 * @property {string} [after] an expression that cleans up
 */

const found = (view, condition) => `EXISTS (SELECT FROM saga_outbox.${view} WHERE ${condition})`;
const whole = (view, rest) => `(SELECT count(v.*) FROM (SELECT * FROM saga_outbox.${view} ${rest}) v)`;
const byId = (view, column = 'id') => ({ call: `${whole(view, `WHERE ${column} = :x`)} > 0` });
const page = (view) => ({ call: `${whole(view, 'LIMIT 50')} = 50` });
const sinkIs = (name, state) => found('sinks', `name = ${name} AND state = '${state}'`);
const sagaIs = (state) => `saga_wait(:x) = '${state}'`;
const hasTrigger = `EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'orders'::regclass)`;

const ENQUEUE = `outbox_enqueue('order.paid', bench_payload(:i))`;
const DELAY = `outbox_enqueue('order.paid', '{}', deliver_at => now() + '1 day')`;
const CREATE_SINK = `outbox_create_sink('extra', 'notify', '{"channel": "extra"}', '{extra}')`;
const DROP_SINK = `outbox_drop_sink('extra')`;
const DEAD = `(SELECT id FROM saga_outbox.dead_letters WHERE sink = 'refused' ORDER BY id OFFSET :i % 20 LIMIT 1)`;
const CREATE_SOURCE = `outbox_create_source('extra', 'postgres', (SELECT options FROM shop))`;
const DROP_SOURCE = `outbox_drop_source('extra')`;
const REJECTED = '(SELECT id FROM saga_outbox.source_dead_letters ORDER BY place OFFSET :i % 20 LIMIT 1)';
const LEASE = `(SELECT id FROM outbox_lease('pulled', 1, '1 hour'))`;
const HALF = `outbox_prepare('order.paid', '{}', '{"sql": "succeed"}', '1 day')`;
const BRANCH = `'{"confirm": {"sql": "succeed"}}'`;
const BROKEN = `(SELECT id FROM saga_outbox.sagas WHERE state = 'compensation_failed' ORDER BY id OFFSET :i % 20 LIMIT 1)`;
const ENDED = `(SELECT id FROM saga_outbox.sagas WHERE state = 'completed' LIMIT 1)`;
const CHANGE = 'change_in_global(gen_random_uuid(), :i, :i)';
const WAITS = `'[{"name": "only", "action": {"signal": "go"}}]'::jsonb`;
const RELEASED = `NOT ${found('undo_log', 'gid = :x')}`;

/** @type {Record<string, Call>} by the name of the function or view, and perhaps a remark */
export const CALLS = {
  '(a round trip)': { call: 'true' },

  outbox_enqueue: { call: ENQUEUE, check: found('messages', 'id = :r') },
  'outbox_enqueue, deduplicated': {
    call: `outbox_enqueue('order.paid', '{}', dedupe_key => 'call-' || :i)`,
    check: found('messages', 'id = :r'),
  },
  'outbox_enqueue, delayed': { call: DELAY, check: found('messages', 'id = :r') },
  outbox_enqueue_bytes: {
    call: `outbox_enqueue_bytes('order.paid', 'bytes')`,
    check: found('messages', 'id = :r'),
  },
  outbox_cancel: { given: DELAY, call: 'outbox_cancel(:x)' },
  outbox_wait: { given: ENQUEUE, call: `outbox_wait('live')` },
  outbox_capture: {
    call: `outbox_capture('orders', 'change')`,
    check: hasTrigger,
    after: `outbox_uncapture('orders', 'change')`,
  },
  outbox_uncapture: { given: `outbox_capture('orders', 'change')`, call: `outbox_uncapture('orders', 'change')` },

  outbox_create_sink: { call: CREATE_SINK, check: sinkIs(`'extra'`, 'active'), after: DROP_SINK },
  outbox_alter_sink: {
    call: `outbox_alter_sink('live', jsonb_build_object('max_attempts', :i))`,
    check: found('sinks', `name = 'live' AND (options -> 'max_attempts')::int = :i`),
  },
  'outbox_put_sink, unchanged': {
    call: `outbox_put_sink('pulled', 'pull', '{"backoff": "1h"}', '{job}')`,
    check: sinkIs(`'pulled'`, 'active'),
  },
  outbox_drop_sink: { given: CREATE_SINK, call: DROP_SINK, check: `NOT ${found('sinks', `name = 'extra'`)}` },
  outbox_pause: { call: `outbox_pause('live')`, check: sinkIs(`'live'`, 'paused'), after: `outbox_resume('live')` },
  outbox_resume: { given: `outbox_pause('live')`, call: `outbox_resume('live')`, check: sinkIs(`'live'`, 'active') },
  outbox_hold: { call: 'outbox_hold()', check: sinkIs(`'live'`, 'held'), after: 'outbox_activate()' },
  outbox_activate: { given: 'outbox_hold()', call: 'outbox_activate()', check: sinkIs(`'live'`, 'active') },
  outbox_discard: { given: DEAD, call: `outbox_discard('refused', :x) = 1` },
  outbox_mark_delivered: { given: DEAD, call: `outbox_mark_delivered('refused', :x) = 1` },
  outbox_redrive: { given: DEAD, call: `outbox_redrive('refused', :x) = 1` },
  'outbox_replay, the newest message': {
    given: `(SELECT now()::text FROM ${ENQUEUE})`,
    call: `outbox_replay('live', :x) = 1`,
    ready: `outbox_wait('live')`,
  },
  'outbox_replay, by id': { given: ENQUEUE, ready: `outbox_wait('live')`, call: `outbox_replay('live', ids => ARRAY[:x]::uuid[]) = 1` },
  'outbox_redact, by id': { given: ENQUEUE, ready: `outbox_wait('live')`, call: 'outbox_redact(:x) = 1' },
  'outbox_redact, by key': {
    given: `outbox_enqueue('order.paid', bench_payload(:i), key => 'call-' || :i)`,
    ready: `outbox_wait('live')`,
    call: `outbox_redact(key => 'call-' || :i) = 1`,
  },

  outbox_adopt: { given: `abandon_work('leaver_' || :i)`, call: 'outbox_adopt(current_user::regrole) = 1' },

  outbox_create_source: { call: CREATE_SOURCE, check: found('sources', `name = 'extra'`), after: DROP_SOURCE },
  outbox_alter_source: {
    call: `outbox_alter_source('shop', jsonb_build_object('batch_size', :i))`,
    check: found('sources', `name = 'shop' AND (options -> 'batch_size')::int = :i`),
  },
  outbox_drop_source: {
    given: CREATE_SOURCE,
    call: DROP_SOURCE,
    check: `NOT ${found('sources', `name = 'extra'`)}`,
  },
  outbox_retry_source: { given: REJECTED, call: `outbox_retry_source('shop', :x) = 1` },
  outbox_discard_source: { given: REJECTED, call: `outbox_discard_source('shop', :x) = 1` },

  'outbox_read, 100': { call: '(SELECT count(*) FROM outbox_read()) = 100' },
  'outbox_read, a topic with none': { call: `(SELECT count(*) FROM outbox_read(topics => '{none}')) = 0` },
  'outbox_read_text, 100': { call: '(SELECT count(*) FROM outbox_read_text()) = 100' },
  outbox_last_cursor: { call: `outbox_last_cursor() > ''` },
  outbox_lease: { call: `${LEASE} IS NOT NULL` },
  outbox_ack: { given: LEASE, call: `outbox_ack('pulled', ARRAY[:x]::uuid[]) = 1` },
  outbox_extend: { given: LEASE, call: `cardinality(outbox_extend('pulled', ARRAY[:x]::uuid[], '1 hour')) = 1` },
  outbox_nack: { given: LEASE, call: `outbox_nack('pulled', :x)` },
  outbox_retry_now: {
    given: `(SELECT id FROM outbox_lease('pulled', 1) WHERE outbox_nack('pulled', id))`,
    ready: found('deliveries', `id = :x AND status = 'retrying'`),
    call: `outbox_retry_now('pulled')`,
    check: `NOT ${found('deliveries', 'id = :x AND next_attempt_at > now()')}`,
  },
  inbox_claim: { call: `inbox_claim('calls', :i::text)` },
  saga_barrier: { call: `saga_barrier('calls', :i::text, 'action')` },
  saga_barrier_result: {
    given: `saga_barrier('calls', :i::text, 'action')`,
    call: `saga_barrier_result('calls', :i::text, 'action', '7') = '7'`,
  },

  saga_define: { call: `saga_define('saga-' || :i, '[{"name": "only", "action": {"sql": "succeed"}}]') = 1` },
  saga_start: { call: `saga_start('quick', key => 'call-' || :i)`, check: `saga_wait(:r) = 'completed'` },
  'saga_wait, ended': { given: ENDED, call: sagaIs('completed') },
  saga_signal: { given: `saga_start('expectant')`, call: `saga_signal(:x, 'go')`, check: sagaIs('completed') },
  saga_reply: {
    given: `saga_start('asking')`,
    call: `saga_reply(:x, 'only', 'action', true)`,
    check: sagaIs('completed'),
  },
  saga_cancel: { given: `saga_start('expectant')`, call: 'saga_cancel(:x)', check: sagaIs('compensated') },
  saga_retry: {
    given: BROKEN,
    call: 'saga_retry(:x)',
    check: `${whole('saga_log', `WHERE saga_id = :x AND op = 'compensation'`)} > 1`,
  },
  saga_resolve: { given: BROKEN, call: `saga_resolve(:x, 'done')`, check: sagaIs('compensated') },
  'saga_start, with a lock': { call: `saga_start('quick', lock => 'calls')`, check: `saga_wait(:r) = 'completed'` },
  saga_find: { call: `saga_find('quick', 'ended-1') IS NOT NULL` },
  saga_advance: { given: `saga_start('sleepy')`, call: 'saga_advance(:x)', check: sagaIs('completed') },
  // The new version reads the id, so that it is defined after the start.
  saga_upgrade: {
    given: `(SELECT id FROM saga_start('changing') id, saga_define('changing' || left(id::text, 0), ${WAITS} || jsonb_build_array(
      jsonb_build_object('name', 'added-' || :i, 'action', '{"sql": "succeed"}'::jsonb))))`,
    call: 'saga_upgrade(:x)',
    check: found('sagas', `id = :x AND version = (SELECT max(version) FROM saga_outbox.definitions WHERE name = 'changing')`),
  },
  saga_restart: {
    given: `(SELECT id FROM saga_start('expectant') id, saga_cancel(id))`,
    ready: sagaIs('compensated'),
    call: 'saga_restart(:x) <> :x',
  },
  saga_abandon: { given: `saga_start('expectant')`, call: `saga_abandon(:x, 'note')`, check: sagaIs('abandoned') },
  saga_diagram: { call: `saga_diagram('broken') LIKE '%second%'` },
  saga_trace: { given: ENDED, call: `saga_trace(:x) LIKE '%only%'` },
  saga_redact: {
    given: `saga_start('quick', '{"secret": 1}')`,
    ready: sagaIs('completed'),
    call: 'saga_redact(:x)',
    check: `NOT ${found('sagas', `id = :x AND input ? 'secret'`)}`,
  },
  saga_begin: { call: `saga_begin(timeout => '1 day')`, check: found('sagas', 'id = :r') },
  saga_add_branch: { given: `saga_begin(timeout => '1 day')`, call: `saga_add_branch(:x, ${BRANCH}) = '01'` },
  saga_commit: {
    given: `(SELECT id FROM saga_begin() id, saga_add_branch(id, ${BRANCH}))`,
    call: 'saga_commit(:x)',
    check: sagaIs('completed'),
  },
  outbox_prepare: { call: HALF, check: found('half_messages', 'id = :r') },
  outbox_commit: { given: HALF, call: 'outbox_commit(:x)', check: found('messages', 'id = :x') },
  outbox_rollback: { given: HALF, call: 'outbox_rollback(:x)', check: `NOT ${found('half_messages', 'id = :x')}` },

  undo_track: { call: `undo_track('orders')`, check: hasTrigger, after: `undo_untrack('orders')` },
  undo_untrack: { given: `undo_track('orders')`, call: `undo_untrack('orders')` },
  'undo_join, and an insert': { call: CHANGE, check: found('undo_log', 'gid = :r') },
  undo_commit: { given: CHANGE, call: 'undo_commit(:x)', check: RELEASED },
  undo_rollback: { given: CHANGE, call: 'undo_rollback(:x)', check: 'NOT EXISTS (SELECT FROM shipments WHERE n = :i)' },
  undo_forget: { given: CHANGE, call: 'undo_forget(:x)', check: RELEASED },
  grant_access: {
    call: `saga_outbox.grant_access('pg_monitor', 'monitor')`,
    check: `has_table_privilege('pg_monitor', 'saga_outbox.health', 'SELECT')`,
  },

  sinks: { call: `${whole('sinks', '')} = 3` },
  health: { call: `${whole('health', 'WHERE NOT ok')} > 0` },
  metrics: { call: `${whole('metrics()', '')} > 0` },
  'messages, by id': { given: ENQUEUE, ...byId('messages') },
  'messages, 50': page('messages'),
  'deliveries, by id': { given: ENQUEUE, ...byId('deliveries') },
  'deliveries, all dead': { call: `${whole('deliveries', `WHERE status = 'dead'`)} > 0` },
  'dead_letters, by id': { given: DEAD, ...byId('dead_letters') },
  'dead_letters, 50': page('dead_letters'),
  'attempts, by id': { given: DEAD, ...byId('attempts') },
  'attempts, 50': page('attempts'),
  backfills: { call: `${whole('backfills', '')} = 1` },
  sources: { call: `${whole('sources', '')} = 1` },
  'source_dead_letters, by id': { given: REJECTED, ...byId('source_dead_letters') },
  'source_dead_letters, 50': page('source_dead_letters'),
  'sagas, by id': { given: ENDED, ...byId('sagas') },
  'sagas, by key': { call: `${whole('sagas', `WHERE key = 'ended-1'`)} = 1` },
  'sagas, by name and key': { call: `${whole('sagas', `WHERE name = 'quick' AND key = 'ended-1'`)} = 1` },
  'sagas, needing a person': { call: `${whole('sagas', `WHERE state = 'compensation_failed'`)} > 0` },
  'saga_log, by saga': { given: ENDED, ...byId('saga_log', 'saga_id') },
  definitions: { call: `${whole('definitions', '')} > 0` },
  'half_messages, 50': page('half_messages'),
  'undo_log, by gid': { given: CHANGE, ...byId('undo_log', 'gid') },
};
