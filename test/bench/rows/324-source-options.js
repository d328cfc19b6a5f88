// How fast a source takes a backlog, by the kind of table and the size of its batches.
import { compareOptions } from '../lib/options.js';
import { Remote } from '../lib/remote.js';
import { scaled } from '../lib/scale.js';
import { KEYS } from '../lib/trial.js';
import { relay, SCHEMA } from '../sides/relay.js';
import { drainFromFirstArrival, sourceOn } from '../sides/source.js';

const SIZES = [
  { name: '300 B', bytes: 300, count: scaled(60_000, 10_000) },
  { name: '50 kB', bytes: 50_000, count: scaled(1500, 500) },
];
const DEBEZIUM = `
  CREATE TABLE outboxevent (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb,
    position bigint GENERATED ALWAYS AS IDENTITY UNIQUE)`;

/** @type {(trial: import('../lib/trial.js').Trial, relation: string) => Promise<unknown>} */
const insertEvents = ({ db }, relation) =>
  db.query(`INSERT INTO outboxevent (aggregatetype, aggregateid, payload) SELECT 'paid', key, payload FROM ${relation}`);

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default function sourceOptions() {
  const source = sourceOn(process.env.PGHOST);
  const variant = (name, options, schema, enqueueAll = source.enqueueAll) => ({
    ...source,
    name,
    options: { source: options, schema },
    enqueueAll,
  });
  const debezium = { layout: 'debezium', topic_prefix: 'order.', columns: { order: 'position' } };
  const variants = [
    variant("the producer's table", {}),
    variant('  with batch_size 500', { batch_size: 500 }),
    variant('a table whose rows are deleted', { table: 'outbox' }, SCHEMA, relay.enqueueAll),
    variant('a table with a status', { table: 'outbox', columns: { sent: 'status' } }, SCHEMA, relay.enqueueAll),
    variant("Debezium's, with an order", debezium, DEBEZIUM, insertEvents),
  ];
  const drain = (side, { bytes, count }) =>
    side.run(side, { keys: KEYS, batchSize: 20, bytes, receiver: { bytes: undefined } }, (trial) =>
      drainFromFirstArrival(trial, count),
    );
  return new Remote().serve(async function* compare() {
    yield await compareOptions("Drain another server's backlog, by the size of its payloads", variants, SIZES, drain);
  });
}
