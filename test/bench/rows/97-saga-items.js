// What an item of "for_each" costs in a list of 10,000, beside one in a list of 100.
import { deepStrictEqual, strictEqual } from 'node:assert';
import { scalar } from '../lib/database.js';
import { formatNumber } from '../lib/report.js';
import { scaled } from '../lib/scale.js';
import { alternate, elapsed } from '../lib/statistics.js';
import { runTrial } from '../lib/trial.js';

const SHORT = 100;
const LISTS = Math.round(scaled(100, 2));
const ITEMS = SHORT * LISTS;
const SET_UP = `
  CREATE EXTENSION saga_outbox;
  CREATE TABLE held (saga uuid, index int, sku text);
  CREATE FUNCTION hold(step jsonb) RETURNS int LANGUAGE plpgsql AS $$
  BEGIN
    INSERT INTO public.held VALUES ((step ->> 'saga_id')::uuid, (step -> 'index')::int, step #>> '{item,sku}');
    RETURN step -> 'index';
  END $$`;
const STEP = { name: 'hold', for_each: '$.input.items[*]', action: { sql: 'hold' } };
const START = `
  SELECT saga_start('lines', jsonb_build_object('items', jsonb_agg(jsonb_build_object('sku', 'sku-' || n, 'count', 1))))
  FROM generate_series(1, $1::int) AS n`;

const [long, short] = [ITEMS, SHORT].map((length) => ({
  name: `${formatNumber(length)} items`,
  length,
}));
const wide = { ...long, name: 'max_parallel 1,000', step: { max_parallel: 1000 } };

/**
 * @param {import('pg').Client} db
 * @param {number} length
 */
async function runList(db, length) {
  const id = await scalar(db, START, [length]);
  strictEqual(await scalar(db, `SELECT saga_wait($1, '5 min')`, [id]), 'completed');
}

/**
 * All sides run as many items, one saga at a time.
 * @param {import('../lib/trial.js').Trial} trial
 * @returns {Promise<number>} microseconds for an item
 */
async function measure(trial) {
  const { db, side } = trial;
  await db.query(SET_UP);
  await db.query(`SELECT saga_define('lines', $1)`, [JSON.stringify([{ ...STEP, ...side.step }])]);
  await runList(db, SHORT);
  await db.query('TRUNCATE held');
  await trial.settle();

  const ms = await elapsed(async () => {
    for (let done = 0; done < ITEMS; done += side.length) await runList(db, side.length);
  });
  const { rows } = await db.query(
    'SELECT count(*)::int AS calls, count(DISTINCT (saga, index))::int AS items FROM held',
  );
  deepStrictEqual(rows[0], { calls: ITEMS, items: ITEMS });
  return (ms * 1000) / ITEMS;
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* sagaItems() {
  yield {
    title: 'An item of a SQL step with for_each, by the length of its list',
    unit: 'µs',
    figures: await alternate([long, short, wide], (side) => runTrial(side, {}, measure)),
    target: { bound: 'at most', times: 1.2, of: short },
  };
}
