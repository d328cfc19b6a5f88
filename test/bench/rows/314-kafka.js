// A backlog into librdkafka's mock cluster. That stores nothing on disk and has no replicas, so this
// compares the senders and says nothing of Kafka's own speed.
import { execFileSync } from 'node:child_process';
import { compareBroker } from '../lib/brokers.js';
import { scaled } from '../lib/scale.js';
import { TOPIC } from '../lib/trial.js';
import { headersOf, HOST } from '../programs/outlets/broker.js';
import { open } from '../programs/outlets/kafka.js';

const HEADERS = Object.entries(headersOf({ id: '1', topic: TOPIC, key: 'customer-10000' }));

/** @type {(place: import('../programs/outlets/broker.js').Place) => string[]} */
const common = ({ port, destination }) => ['-b', `${HOST}:${port}`, '-t', destination];

/** @type {import('../lib/brokers.js').Broker['create']} */
async function create(place) {
  // Asking about a topic creates it.
  execFileSync('kcat', ['-L', ...common(place)]);
  const admin = open(place).admin();
  await admin.connect();

  const read = () => execFileSync('kcat', ['-C', '-e', '-q', ...common(place)], { maxBuffer: Infinity });
  const offsets = () => admin.fetchTopicOffsets(place.destination);
  return {
    count: async () => (await offsets()).reduce((sum, { high }) => sum + Number(high), 0),
    bodies: async () => read().toString().trimEnd().split('\n'),
    remove: () => admin.disconnect(),
  };
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* kafka() {
  yield await compareBroker({
    name: "Kafka's mock",
    kind: 'kafka',
    client: 'KafkaJS',
    needs: 'kcat',
    messages: scaled(300_000, 100_000),
    sinkOptions: (topic) => ({ topic, username: undefined, password: undefined }),
    variant: { name: 'with tombstones on', sinkOptions: () => ({ tombstones: true }) },
    create,
    forgets: true,
    tool: (place) => [
      ...['kcat', '-P', ...common(place), '-X', 'enable.idempotence=true'],
      ...HEADERS.flatMap((header) => ['-H', header.join('=')]),
    ],
  });
}
