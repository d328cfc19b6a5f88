// An application whose server has only sql/producer/install.sql, and the extension on a server of
// its own, which takes the rows over. The trial's database is the application's.
import { readFileSync } from 'node:fs';
import { withConnection } from '../lib/database.js';
import { DATABASE, runTrial } from '../lib/trial.js';
import { product } from './product.js';

export const INSTALL = readFileSync(new URL('../../../sql/producer/install.sql', import.meta.url), 'utf8');
const OWN_DATABASE = 'intake';

/**
 * @param {string} host of the extension's server
 * @returns {import('../lib/trial.js').Side & {run: typeof runTrial}} the side, and a runTrial() that
 *   removes the extension's database afterwards, so that it takes nothing from the next trial
 */
export function sourceOn(host) {
  const administer = (command) => withConnection('postgres', (db) => db.query(command), host);
  const use = (work) => withConnection(OWN_DATABASE, work, host);

  return {
    name: product.name,
    keepsOrder: true,
    enqueueOne: product.enqueueOne,
    enqueueAll: product.enqueueAll,

    async install(trial) {
      await trial.db.query(trial.options.schema ?? INSTALL);
      await administer(`CREATE DATABASE ${OWN_DATABASE}`);
      await use((db) => product.install({ ...trial, db }));
    },

    start: ({ options }) =>
      use(async (db) => {
        const conninfo = `host=${process.env.PGHOST} dbname=${DATABASE} user=${process.env.PGUSER}`;
        await db.query('CHECKPOINT');
        await product.start({ db });
        await db.query(`SELECT outbox_create_source('shop', 'postgres', $1)`, [{ conninfo, ...options.source }]);
      }),

    run: (...args) =>
      runTrial(...args).finally(() =>
        administer(`DROP DATABASE IF EXISTS ${OWN_DATABASE} WITH (FORCE)`),
      ),
  };
}

/**
 * A source can take most of a backlog during the warm-up that other drains leave out, so this
 * counts from the first arrival.
 * @param {import('../lib/trial.js').Trial} trial
 * @param {number} count
 * @returns {Promise<number>} messages a second
 */
export async function drainFromFirstArrival(trial, count) {
  await trial.enqueue(count);
  await trial.startDelivery();
  return (count * 1e6) / (await trial.receiver.expect(count)).spanMicros();
}
