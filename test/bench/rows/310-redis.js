// A backlog into a Redis stream, whose append-only file is flushed every second.
import { compareBroker } from '../lib/brokers.js';
import { scaled } from '../lib/scale.js';
import { TOPIC } from '../lib/trial.js';
import { headersOf, HOST } from '../programs/outlets/broker.js';
import { open } from '../programs/outlets/redis.js';

const PIPELINE = 1000;
const HEADERS = headersOf({ id: '1', topic: TOPIC, key: 'customer-10000' });
const FIELDS = [...Object.entries(HEADERS).flat(), 'payload', 'x'.repeat(230)];

/** @type {import('../lib/brokers.js').Broker['create']} */
async function create(place) {
  const client = open(place);
  const stream = place.destination;
  return {
    count: () => client.xlen(stream),
    bodies: async () => (await client.xrange(stream, '-', '+')).map(([, fields]) => fields.at(-1)),
    remove: () => client.del(stream).finally(() => client.disconnect()),
  };
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* redis() {
  yield await compareBroker({
    name: 'Redis',
    kind: 'redis',
    client: 'ioredis',
    needs: 'redis-server',
    messages: scaled(200, 50) * PIPELINE,
    sinkOptions: (stream) => ({ stream }),
    variant: {
      name: 'with a placeholder',
      sinkOptions: (stream) => ({ stream: stream.replace('EUR', () => '{$.payload.currency}') }),
    },
    create,
    tool: ({ port, password, destination }, messages) => [
      ...`redis-benchmark -h ${HOST} -p ${port} -a ${password} -c 1 -P ${PIPELINE} -n ${messages}`.split(' '),
      ...['XADD', destination, '*', ...FIELDS],
    ],
  });
}
