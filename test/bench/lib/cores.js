// What spreading delivery over more dispatchers gains on this machine, and the CPU time per
// message from which a larger machine's rate follows.
import { product } from '../sides/product.js';
import { formatNumber } from './report.js';
import { alternate, select } from './statistics.js';
import { DATABASE, KEYS, runTrial } from './trial.js';
import { cpuSeconds, workerPids } from './workers.js';

/** The value of saga_outbox.dispatchers that makes their number follow the load. */
export const AUTOMATIC = 0;

/** @type {(dispatchers: number) => import('./trial.js').Side & {dispatchers: number}} */
const spreadOver = (dispatchers) => ({
  ...product,
  name: dispatchers === AUTOMATIC ? 'automatic' : `${dispatchers} dispatcher(s)`,
  dispatchers,
  async install(trial) {
    await trial.db.query(`ALTER DATABASE ${DATABASE} SET saga_outbox.dispatchers = ${dispatchers}`);
    await product.install(trial);
  },
});

/**
 * @param {import('./trial.js').Trial} trial
 * @param {number} messages
 * @param {number} dispatchers
 */
async function measure(trial, messages, dispatchers) {
  const rate = await trial.drain(messages);
  const pids = await workerPids(trial.db, 'dispatcher');
  if (dispatchers !== AUTOMATIC && pids.length !== dispatchers) {
    throw new Error(`${pids.length} dispatchers ran, not ${dispatchers}`);
  }
  const perMessage = 1e6 / messages;
  return {
    rate,
    dispatchers: pids.length,
    all: pids.map(cpuSeconds).reduce((sum, seconds) => sum + seconds) * perMessage,
    busiest: Math.max(...pids.map(cpuSeconds)) * perMessage,
  };
}

/**
 * @param {string} how the messages are sent
 * @param {number} messages
 * @param {import('./trial.js').TrialOptions} options
 * @param {number[]} counts of dispatchers
 * @returns {AsyncGenerator<import('./report.js').Result>}
 */
export async function* compareDispatchers(how, messages, options, counts) {
  const samples = await alternate(counts.map(spreadOver), (side) =>
    runTrial(side, { keys: KEYS, ...options }, (trial) => measure(trial, messages, side.dispatchers)),
  );
  yield {
    title: `Drain a backlog of ${formatNumber(messages)}, ${how}`,
    unit: 'msg/s',
    figures: select(samples, (sample) => sample.rate),
  };
  yield {
    title: 'Dispatchers at its end',
    unit: 'processes',
    figures: select(samples, (sample) => sample.dispatchers),
  };
  yield {
    title: 'CPU time per message, of all dispatchers',
    unit: 'µs',
    figures: select(samples, (sample) => sample.all),
  };
  yield {
    title: 'The same, of the busiest dispatcher',
    unit: 'µs',
    figures: select(samples, (sample) => sample.busiest),
  };
}
