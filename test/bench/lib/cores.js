// What spreading delivery over more threads or processes gains on this machine, and the CPU time per
// message from which a larger machine's rate follows.
import { readFileSync, readdirSync } from 'node:fs';
import { product } from '../sides/product.js';
import { formatNumber } from './report.js';
import { alternate, select } from './statistics.js';
import { DATABASE, KEYS, runTrial } from './trial.js';
import { cpuSeconds, workerPids } from './workers.js';

/** @typedef {{dispatchers: number, threads: number}} Spread */

/** @type {(spread: Spread) => import('./trial.js').Side & Spread} */
const spreadOver = ({ dispatchers, threads }) => ({
  ...product,
  name: `${dispatchers} dispatcher(s) of ${threads} thread(s)`,
  dispatchers,
  threads,
  async install(trial) {
    await trial.db.query(`ALTER DATABASE ${DATABASE} SET saga_outbox.dispatchers = ${dispatchers}`);
    await trial.db.query(`ALTER DATABASE ${DATABASE} SET saga_outbox.http_threads = ${threads}`);
    await product.install(trial);
  },
});

/** @type {(pid: number) => number[]} */
const secondsByThread = (pid) =>
  readdirSync(`/proc/${pid}/task`).map(
    (task) => parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'), 10) / 1e9,
  );

/**
 * @param {import('./trial.js').Trial} trial
 * @param {number} messages
 * @param {number} dispatchers
 */
async function measure(trial, messages, dispatchers) {
  const rate = await trial.drain(messages);
  const pids = await workerPids(trial.db, 'dispatcher');
  if (pids.length !== dispatchers) throw new Error(`${pids.length} dispatchers ran, not ${dispatchers}`);
  const perMessage = 1e6 / messages;
  return {
    rate,
    all: pids.flatMap(secondsByThread).reduce((sum, seconds) => sum + seconds) * perMessage,
    busiest: Math.max(...pids.map(cpuSeconds)) * perMessage,
  };
}

/**
 * @param {string} how the messages are sent
 * @param {number} messages
 * @param {import('./trial.js').TrialOptions} options
 * @param {Spread[]} spreads
 * @returns {AsyncGenerator<import('./report.js').Result>}
 */
export async function* compareSpreads(how, messages, options, spreads) {
  const samples = await alternate(spreads.map(spreadOver), (side) =>
    runTrial(side, { keys: KEYS, ...options }, (trial) => measure(trial, messages, side.dispatchers)),
  );
  yield {
    title: `Drain a backlog of ${formatNumber(messages)}, ${how}`,
    unit: 'msg/s',
    figures: select(samples, (sample) => sample.rate),
  };
  yield {
    title: 'CPU time per message, of all processes and threads',
    unit: 'µs',
    figures: select(samples, (sample) => sample.all),
  };
  yield {
    title: 'The same, of the busiest thread that decides',
    unit: 'µs',
    figures: select(samples, (sample) => sample.busiest),
  };
}
