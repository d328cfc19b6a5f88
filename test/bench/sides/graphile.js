// A graphile-worker job per message, run by programs/graphile.js. Named queues would keep key
// order, but a queue per key slows it down, so it is spared that.
import { runMigrations } from 'graphile-worker';
import { DATABASE, TOPIC } from '../lib/trial.js';

// As in https://worker.graphile.org/docs/performance.
const CONCURRENCY = 24;

/** @type {(key: string, payload: string) => string} */
const job = (key, payload) =>
  `json_build_object('topic', '${TOPIC}', 'key', ${key}, 'body', ${payload}::text)`;

/** @type {import('../lib/trial.js').Side} */
export const graphile = {
  name: 'graphile-worker',

  install: () => runMigrations({ connectionString: `postgres:///${DATABASE}` }),

  async start(trial) {
    await trial.spawn('graphile.js', CONCURRENCY).readLine();
  },

  enqueueOne: (key, payload) =>
    `SELECT FROM graphile_worker.add_job('deliver', ${job(key, payload)})`,

  async enqueueAll({ db }, relation) {
    await db.query(`
      SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
        SELECT ('deliver', ${job('key', 'payload')}, NULL, NULL, NULL, NULL, NULL, NULL)
               ::graphile_worker.job_spec
        FROM ${relation}))`);
  },
};
