// The time of one call of each function and view, in a small database and a large one. Commits do
// not wait for the disk, which would hide the differences.
import { readFileSync } from 'node:fs';
import { CALLS } from '../lib/calls.js';
import { scalar, withConnection } from '../lib/database.js';
import { formatNumber } from '../lib/report.js';
import { scaled } from '../lib/scale.js';
import { elapsed, percentile } from '../lib/statistics.js';
import { runTrial } from '../lib/trial.js';
import { waitFor } from '../lib/wait.js';
import { product } from '../sides/product.js';
import { INSTALL } from '../sides/source.js';

const FIXTURE = readFileSync(new URL('../calls.sql', import.meta.url), 'utf8');
const BATCH = 100;
const [SMALL, LARGE] = [BATCH, scaled(500) * BATCH];
const BROKEN_SAGAS = 50;
const SHOP = 'shop';
const REPEATS = 5;
const POLL_MS = 2;
const SETTLED = `
  SELECT (SELECT count(*) FROM saga_outbox.dead_letters) = 2 * $1 AND outbox_wait('live')
    AND (SELECT count(*) FROM saga_outbox.sagas WHERE state IN ('completed', 'compensation_failed')) = $1 + ${BROKEN_SAGAS}`;
// The schema saga_outbox has the internal ones.
const PUBLIC_FUNCTIONS = `
  SELECT array_agg(DISTINCT name::text) FROM saga_outbox.members
  WHERE kind = 'FUNCTION' AND identity NOT LIKE 'saga\\_outbox.%'`;

const side = {
  name: product.name,
  async install({ db, receiver }) {
    await db.query('CREATE EXTENSION saga_outbox; SET synchronous_commit = off');
    await db.query(`SELECT outbox_create_sink('refused', 'http', $1, '{bad}')`, [{ url: receiver.url }]);
    await db.query(FIXTURE);
  },
};

/**
 * Makes a source whose rows all become dead letters, since they start a saga that is not defined.
 * @param {import('pg').Client} db
 * @param {number} size
 */
async function addSource(db, size) {
  await db.query(`CREATE DATABASE ${SHOP}`);
  await withConnection(SHOP, (shop) =>
    shop.query(`${INSTALL}; SELECT count(saga_start('undefined')) FROM generate_series(1, ${size})`),
  );
  const conninfo = `host=${process.env.PGHOST} dbname=${SHOP} user=${process.env.PGUSER}`;
  await db.query('CREATE TABLE shop AS SELECT $1::jsonb AS options', [{ conninfo }]);
  await db.query(`SELECT outbox_create_source('shop', 'postgres', options) FROM shop`);
}

/**
 * @param {import('../lib/trial.js').Trial} trial
 * @param {number} size
 */
async function populate(trial, size) {
  const { db } = trial;
  await addSource(db, size);
  await db.query(`SELECT outbox_capture('stock', 'change')`);
  await db.query(`CALL outbox_backfill('stock', 'change')`);
  await db.query(`SELECT saga_start('broken') FROM generate_series(1, ${BROKEN_SAGAS})`);
  for (let last = BATCH; last <= size; last += BATCH) {
    await db.query('CALL populate($1, $2)', [last - BATCH + 1, last]);
  }
  await waitFor('the workers have caught up', () => scalar(db, SETTLED, [size]));
  await db.query('VACUUM');
  await trial.settle();
}

/**
 * @param {import('pg').Client} db
 * @param {import('../lib/calls.js').Call} call
 * @param {number} i
 * @returns {Promise<number>} milliseconds
 */
async function timeOnce(db, { given, ready, call, check, after }, i) {
  const values = { i };
  const literal = (value) => (typeof value === 'string' ? db.escapeLiteral(value) : value);
  const evaluate = (sql) => scalar(db, `SELECT ${sql.replace(/(?<!:):([ixr])\b/g, (_, name) => literal(values[name]))}`);
  const holds = (sql) => waitFor(sql, () => evaluate(sql), POLL_MS);

  const prepare = async () => (values.x = await evaluate(given)) !== null || !call.includes(':x');
  if (given) await waitFor(given, prepare, POLL_MS);
  if (ready) await holds(ready);
  const ms = await elapsed(async () => (values.r = await evaluate(call)));
  if (check) await holds(check);
  else if (values.r !== true) throw new Error(`not true: ${call}`);
  if (after) await evaluate(after);
  return ms;
}

/**
 * @param {import('../lib/trial.js').Trial} trial
 * @param {number} size
 * @returns {Promise<{times: Map<string, number>, functions: string[]}>} the median times
 */
async function measure(trial, size) {
  await populate(trial, size);
  const times = new Map();
  let serial = 0;
  for (const [name, call] of Object.entries(CALLS)) {
    const samples = [];
    while (samples.length < REPEATS) samples.push(await timeOnce(trial.db, call, ++serial));
    times.set(name, percentile(samples, 50));
  }
  return { times, functions: await scalar(trial.db, PUBLIC_FUNCTIONS) };
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* calls() {
  const dropShop = () => withConnection('postgres', (db) => db.query(`DROP DATABASE IF EXISTS ${SHOP} WITH (FORCE)`));
  const run = (size) =>
    runTrial(side, { receiver: { refuseFrom: 1 } }, (trial) => measure(trial, size)).finally(dropShop);
  const [small, large] = [await run(SMALL), await run(LARGE)];
  const line = (name) => {
    const [few, many] = [small.times.get(name), large.times.get(name)];
    return [name, formatNumber(few), formatNumber(many), `${formatNumber(many / few)}x`];
  };
  yield {
    title: 'Milliseconds for a call, by the delivered messages; of all else there is a tenth as much',
    table: [['', formatNumber(10 * SMALL), formatNumber(10 * LARGE), 'growth'], ...Object.keys(CALLS).map(line)],
  };

  const timed = new Set(Object.keys(CALLS).map((name) => name.split(',')[0]));
  const untimed = large.functions.filter((name) => !timed.has(name));
  if (untimed.length > 0) yield { title: untimed.join(', '), skipped: 'lib/calls.js has no call' };
}
