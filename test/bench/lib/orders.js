// Business transactions, run by pgbench: insert an order, enqueue a message about it, commit.
import { scalar } from './database.js';
import { pgbench } from './pgbench.js';

/**
 * @param {import('./trial.js').Trial} trial
 * @param {import('./pgbench.js').Load} load
 * @returns {Promise<{committed: number, perSecond: number}>}
 */
export async function placeOrders({ side, db }, load) {
  const statements = [
    'BEGIN;',
    '\\set customer random(1, 50000)',
    `INSERT INTO orders (customer, total, status) VALUES (:customer, 129.95, 'paid')
     RETURNING id \\gset`,
    side.enqueueOne ? `${side.enqueueOne('bench_key(:customer)', 'bench_payload(:id)')};` : '',
    'COMMIT;',
  ];
  const perSecond = await pgbench(statements.join('\n'), load);
  return { committed: await scalar(db, 'SELECT count(*)::int FROM orders'), perSecond };
}
