// What the options of a step and of a start cost for each saga. The sagas have one step, and are
// started together in one statement.
import { strictEqual } from 'node:assert';
import { scalar } from '../lib/database.js';
import { compareOptions } from '../lib/options.js';
import { scaled } from '../lib/scale.js';
import { elapsed } from '../lib/statistics.js';
import { runTrial } from '../lib/trial.js';
import { waitFor } from '../lib/wait.js';

const SIZES = [
  { name: '300 B', bytes: 300, count: scaled(3000, 100) },
  { name: '50 kB', bytes: 50_000, count: scaled(400, 50) },
];
const POLL_MS = 20;
const SET_UP = `
  CREATE EXTENSION saga_outbox;
  CREATE FUNCTION succeed(step jsonb) RETURNS jsonb RETURN jsonb '{"ready": true}';
  CREATE FUNCTION refuse(step jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
  SELECT saga_define('child', '[{"name": "only", "action": {"sql": "succeed"}}]')`;
const UNFINISHED = 'SELECT EXISTS (SELECT FROM saga_outbox.sagas WHERE ended_at IS NULL)';
const COMPLETED = `SELECT count(*)::int FROM saga_outbox.sagas WHERE name = 'timed' AND state = 'completed'`;

const SQL = { action: { sql: 'succeed' } };
const plain = { name: 'a SQL step', step: SQL };
const child = { name: 'a child saga', step: { action: { saga: 'child' } } };
const published = { name: 'a published message', step: { action: { publish: 'done' } } };
const request = { name: 'an HTTP step', step: { action: { sink: 'service' } } };

/** @type {(beside: object, name: string, members: object) => object} */
const shaped = (beside, name, members) => ({
  name: `  with ${name}`,
  step: { action: { ...beside.step.action, ...members } },
  beside,
});

const VARIANTS = [
  plain,
  { name: '  with a lock each', step: SQL, lock: `payload ->> 'n'` },
  { name: '  with one lock for all', step: SQL, lock: `'all'` },
  { name: '  with until, true at once', step: { ...SQL, until: '$.ready == true', every: '1s', give_up_after: '1h' } },
  { name: '  with a strict when', step: { ...SQL, when: 'strict $.input.n > 0' } },
  { name: '  refused, with on_failure: continue', step: { action: { sql: 'refuse' }, on_failure: 'continue' } },
  child,
  shaped(child, 'input', { input: { text: '{$.input.note}' } }),
  published,
  shaped(published, 'payload and key', { payload: { text: '{$.input.note}' }, key: '{$.input.n}' }),
  request,
  shaped(request, 'body', { body: { n: '{$.input.n}', at: 0, text: '{$.input.note}' } }),
  shaped(request, 'a form', { encoding: 'form', body: { n: '{$.input.n}', text: '{$.input.note}' } }),
  shaped(request, 'success_when and result', { success_when: '$.status == 204', result: '{$.status}' }),
];

/**
 * @param {import('../lib/trial.js').Trial} trial
 * @param {import('../lib/options.js').Size} size
 * @returns {Promise<number>} sagas a second
 */
async function measure(trial, { bytes, count }) {
  const { db, side, receiver } = trial;
  await db.query(SET_UP);
  await db.query(`SELECT outbox_create_sink('service', 'http', $1, topics => '{}')`, [{ url: receiver.url }]);
  await db.query(`SELECT saga_define('timed', $1)`, [JSON.stringify([{ name: 'only', ...side.step }])]);
  await db.query('SELECT saga_wait($1)', [await scalar(db, `SELECT saga_start('child')`)]);
  await db.query(`CREATE TEMP TABLE inputs AS SELECT * FROM bench_sized_messages(1, ${count}, 1, ${bytes})`);
  await trial.settle();

  const ms = await elapsed(async () => {
    await db.query(`SELECT count(saga_start('timed', payload, lock => ${side.lock ?? 'NULL'})) FROM inputs`);
    await waitFor('all sagas have ended', async () => !(await scalar(db, UNFINISHED)), POLL_MS);
  });
  strictEqual(await scalar(db, COMPLETED), count);
  if (side.step.action.sink) await receiver.expect(count);
  return (count * 1000) / ms;
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* sagaOptions() {
  yield await compareOptions('Sagas of one step, by the size of their input', VARIANTS, SIZES, (side, size) =>
    runTrial(side, {}, (trial) => measure(trial, size)),
  );
}
