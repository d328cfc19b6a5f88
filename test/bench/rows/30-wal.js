// The WAL that a message costs from its enqueue until its delivery is recorded. The commit record
// belongs to the business transaction and is left out, and so is the vacuum that the relay owes.
import { scalar } from '../lib/database.js';
import { alternate } from '../lib/statistics.js';
import { runTrial } from '../lib/trial.js';
import { waitFor } from '../lib/wait.js';
import { product } from '../sides/product.js';
import { relay } from '../sides/relay.js';

const MESSAGES = 50_000;

/**
 * @param {import('../lib/trial.js').Trial} trial
 * @returns {Promise<number>}
 */
async function bytesPerMessage(trial) {
  await trial.startDelivery();
  const start = await scalar(trial.db, 'SELECT pg_current_wal_insert_lsn()');
  await trial.enqueue(MESSAGES);
  await trial.receiver.expect(MESSAGES);
  await waitFor('every delivery is recorded', () => trial.side.settled(trial));
  return (await scalar(trial.db, 'SELECT pg_current_wal_insert_lsn() - $1', [start])) / MESSAGES;
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* wal() {
  yield {
    title: 'WAL per message, enqueued and delivered',
    unit: 'B',
    figures: await alternate([product, relay], (side) => runTrial(side, {}, bytesPerMessage), 1),
    target: { bound: 'at most', times: 0.5, of: relay },
  };
}
