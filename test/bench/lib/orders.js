// Business transactions, run by pgbench: insert an order, enqueue a message about it, commit.
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scalar } from './database.js';
import { DATABASE } from './trial.js';

/**
 * @typedef {object} Load
 * @property {number} clients
 * @property {number} seconds
 * @property {number} [rate] transactions a second, at random times; by default as many as possible
 */

/**
 * @param {import('./trial.js').Trial} trial
 * @param {Load} load
 * @returns {Promise<{committed: number, perSecond: number}>}
 */
export async function placeOrders({ side, db }, { clients, seconds, rate }) {
  const statements = [
    'BEGIN;',
    '\\set customer random(1, 50000)',
    `INSERT INTO orders (customer, total, status) VALUES (:customer, 129.95, 'paid')
     RETURNING id \\gset`,
    side.enqueueOne ? `${side.enqueueOne('bench_key(:customer)', 'bench_payload(:id)')};` : '',
    'COMMIT;',
  ];
  const script = join(tmpdir(), 'order.pgbench');
  await writeFile(script, statements.join('\n'));

  const { stdout } = await promisify(execFile)('pgbench', [
    '--no-vacuum',
    '--protocol=prepared',
    `--file=${script}`,
    `--client=${clients}`,
    `--time=${seconds}`,
    ...(rate ? [`--rate=${rate}`] : []),
    DATABASE,
  ]);
  return {
    committed: await scalar(db, 'SELECT count(*)::int FROM orders'),
    perSecond: Number(stdout.match(/^tps = ([\d.]+)/m)[1]),
  };
}
