// The hand-written relay that the extension is compared with: claim a batch with FOR UPDATE SKIP
// LOCKED, post it, mark it sent, commit. Unlike the extension it keeps no order within a key.
//
// Usage: node relay.js URL CONCURRENCY, with the database in the PG* variables.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { connectWebhook } from './webhook.js';

// While one lane waits for the database, the other keeps the connections busy. More lanes or
// larger batches are no faster: the limit is the one core that Node runs on.
const LANES = 2;
const BATCH_SIZE = 1000;
const POLL_INTERVAL_MS = 50;

// A lost commit only repeats a message, so it need not wait for the disk. The planner settings keep
// both statements on their indexes while the statistics lag behind a table that changes this fast.
const SETTINGS = `
  SET synchronous_commit = off; SET enable_seqscan = off; SET enable_sort = off; SET jit = off`;
const CLAIM = {
  name: 'claim',
  text: `SELECT id, topic, key, payload::text AS body FROM outbox WHERE status = 'pending'
         ORDER BY id LIMIT ${BATCH_SIZE} FOR UPDATE SKIP LOCKED`,
};
const MARK_SENT = {
  name: 'mark_sent',
  text: `UPDATE outbox SET status = 'sent' WHERE id = ANY ($1::bigint[])`,
};

const [url, concurrency] = process.argv.slice(2);
const post = connectWebhook(url, Number(concurrency));

/**
 * Relays batches for ever. A message that is not accepted stays pending.
 * @param {pg.Client} db
 */
async function runLane(db) {
  for (;;) {
    await db.query('BEGIN');
    const { rows } = await db.query(CLAIM);
    const accepted = await Promise.all(rows.map(post));
    const sent = rows.filter((_, i) => accepted[i]).map((row) => row.id);
    if (sent.length > 0) await db.query({ ...MARK_SENT, values: [`{${sent}}`] });
    await db.query('COMMIT');
    if (sent.length < BATCH_SIZE) await sleep(POLL_INTERVAL_MS);
  }
}

const lanes = Array.from({ length: LANES }, () => new pg.Client());
for (const db of lanes) {
  await db.connect();
  await db.query(SETTINGS);
}
console.log('ready');
await Promise.all(lanes.map(runLane));
