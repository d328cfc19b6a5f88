// What more executors gain on this machine, and the CPU time per saga from which a larger machine's
// rate follows.
import { awaitAllSagas, coordinator } from '../sides/coordinator.js';
import { scalar } from './database.js';
import { formatNumber } from './report.js';
import { verifySagas } from './sagas.js';
import { alternate, elapsed, select } from './statistics.js';
import { DATABASE, runTrial } from './trial.js';
import { cpuSeconds, workerPids } from './workers.js';

const START = `
  SELECT (array_agg(saga_start('order', bench_input(n, false)) ORDER BY n))[$1]
  FROM generate_series(1, $1::int) AS n`;

/** @type {(executors: number) => import('./trial.js').Side} */
const limitedTo = (executors) => ({
  ...coordinator,
  name: `${executors} executor(s)`,
  async install(trial) {
    await trial.db.query(`ALTER DATABASE ${DATABASE} SET saga_outbox.max_executors = ${executors}`);
    await coordinator.install(trial);
    await trial.db.query('SELECT outbox_hold()');
  },
});

/**
 * @param {import('./trial.js').Trial} trial
 * @param {number} sagas
 */
async function measure(trial, sagas) {
  const { db } = trial;
  const last = await scalar(db, START, [sagas]);
  await trial.settle();
  const ms = await elapsed(async () => {
    await db.query('SELECT outbox_activate()');
    await awaitAllSagas(trial, `SELECT '${last}'::uuid`, sagas);
  });
  const seconds = (await workerPids(db, 'executor')).map(cpuSeconds).reduce((sum, each) => sum + each);
  await verifySagas(trial, sagas);
  return { rate: (sagas * 1000) / ms, cpu: (seconds * 1e6) / sagas };
}

/**
 * @param {number} sagas
 * @param {number[]} limits values of saga_outbox.max_executors
 * @returns {AsyncGenerator<import('./report.js').Result>}
 */
export async function* compareExecutors(sagas, limits) {
  const samples = await alternate(limits.map(limitedTo), (side) =>
    runTrial(side, { plan: 'sql' }, (trial) => measure(trial, sagas)),
  );
  yield {
    title: `Run a backlog of ${formatNumber(sagas)} sagas of three SQL steps`,
    unit: '/s',
    figures: select(samples, (sample) => sample.rate),
  };
  yield { title: 'CPU time per saga, of all executors', unit: 'µs', figures: select(samples, (sample) => sample.cpu) };
}
