// What sagas that only wait cost those that are active: half are asleep, and half await a signal.
import { strictEqual } from 'node:assert';
import { scalar } from '../lib/database.js';
import { formatNumber } from '../lib/report.js';
import { sagaRates } from '../lib/sagas.js';
import { scaled } from '../lib/scale.js';
import { select } from '../lib/statistics.js';
import { runTrial } from '../lib/trial.js';
import { waitFor } from '../lib/wait.js';
import { privateMegabytes, workerPids } from '../lib/workers.js';
import { coordinator } from '../sides/coordinator.js';

const BATCH = 20_000;
const WAITING = scaled(50) * BATCH;
const ROUNDS = 5;
const WORKERS = ['dispatcher', 'executor'];
const WAITS = { asleep: { sleep: '1 day' }, expectant: { signal: 'go' } };
const START_BATCH = `
  SELECT count(saga_start(name, bench_input(n, false)))
  FROM unnest($1::text[]) AS name, generate_series(1, $2::int) AS n`;
// The view does not tell a saga that waits from one that no worker has looked at yet.
const ALL_WAITING = 'SELECT NOT EXISTS (SELECT FROM saga_outbox.saga_runs WHERE wake_at <= now() OR function_at <= now())';

const crowded = { ...coordinator, name: 'among them' };
const alone = { ...coordinator, name: 'with none' };

/** @param {import('pg').Client} db */
async function startWaiters(db) {
  const names = Object.keys(WAITS);
  for (const name of names) {
    const steps = [{ name: 'wait', action: WAITS[name] }];
    await db.query('SELECT saga_define($1, $2)', [name, JSON.stringify(steps)]);
  }
  for (let started = 0; started < WAITING; started += BATCH) {
    await db.query(START_BATCH, [names, BATCH / names.length]);
    await waitFor('every saga waits', () => scalar(db, ALL_WAITING));
  }
  // Autovacuum would otherwise do this during the measurement.
  await db.query('VACUUM');
}

/**
 * Throws unless all still wait, and one that is signalled goes on.
 * @param {import('pg').Client} db
 */
async function verifyWaiters(db) {
  const running = `FROM saga_outbox.sagas WHERE state = 'running'`;
  strictEqual(await scalar(db, `SELECT count(*)::int ${running}`), WAITING);
  const id = await scalar(db, `SELECT id ${running} AND name = 'expectant' LIMIT 1`);
  await db.query('SELECT saga_signal($1, $2)', [id, WAITS.expectant.signal]);
  strictEqual(await scalar(db, 'SELECT saga_wait($1)', [id]), 'completed');
}

/**
 * @param {import('../lib/trial.js').Trial} trial
 * @returns {Promise<{rates: number[], megabytes: Record<string, number>}>}
 */
async function measure(trial) {
  if (trial.side === crowded) await startWaiters(trial.db);
  const rates = await sagaRates(trial, ROUNDS);
  const megabytes = {};
  for (const kind of WORKERS) {
    megabytes[kind] = Math.max(...(await workerPids(trial.db, kind)).map(privateMegabytes));
  }
  if (trial.side === crowded) await verifyWaiters(trial.db);
  return { rates, megabytes };
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* sagaWaiting() {
  const samples = new Map();
  for (const side of [crowded, alone]) {
    samples.set(side, [await runTrial(side, { plan: 'sql' }, measure)]);
  }
  yield {
    title: `Sagas of three SQL steps while ${formatNumber(WAITING)} others wait`,
    unit: '/s',
    figures: new Map([...samples].map(([side, [{ rates }]]) => [side, rates])),
    target: { bound: 'at least', times: 0.9, of: alone },
  };
  for (const kind of WORKERS) {
    yield {
      title: `Private memory of the largest ${kind} afterwards`,
      unit: 'MB',
      figures: select(samples, ({ megabytes }) => megabytes[kind]),
      target: { bound: 'at most', times: 1.1, of: alone },
    };
  }
}
