// A backlog into a durable queue of RabbitMQ.
import { fileURLToPath } from 'node:url';
import { compareBroker } from '../lib/brokers.js';
import { scaled } from '../lib/scale.js';
import { waitFor } from '../lib/wait.js';
import { open } from '../programs/outlets/amqp.js';
import { HOST, USER } from '../programs/outlets/broker.js';

const TOOL = fileURLToPath(new URL('../programs/amqp_load', import.meta.url));

/** @type {import('../lib/brokers.js').Broker['create']} */
async function create(place) {
  const queue = place.destination;
  const client = await open(place);
  const channel = await client.createChannel();
  await channel.assertQueue(queue, { durable: true });
  const count = async () => (await channel.checkQueue(queue)).messageCount;

  async function bodies() {
    const expected = await count();
    const read = [];
    await channel.consume(queue, ({ content }) => read.push(content.toString()), { noAck: true });
    await waitFor('the queue has been read', () => read.length >= expected);
    return read;
  }
  return { count, bodies, remove: () => client.close() };
}

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* amqp() {
  yield await compareBroker({
    name: 'RabbitMQ',
    kind: 'amqp',
    client: 'amqplib',
    needs: 'rabbitmq-server',
    messages: scaled(60_000, 10_000),
    sinkOptions: (queue) => ({ routing_key: queue }),
    variant: { name: 'not mandatory', sinkOptions: () => ({ mandatory: false }) },
    create,
    tool: ({ port, password, destination }) => [TOOL, HOST, `${port}`, USER, password, destination],
    showsLoad: true,
  });
}
