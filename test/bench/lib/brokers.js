// A backlog into a broker: by the extension, by the relay with the broker's usual Node.js client,
// and by the broker's own load tool, which has no database to read.
import { ok, strictEqual } from 'node:assert';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { drainByCount } from './backlog.js';
import { Program } from './program.js';
import { formatNumber } from './report.js';
import { alternate, median, select } from './statistics.js';
import { KEYS, runTrial } from './trial.js';
import { processSeconds } from './workers.js';
import { HOST, USER } from '../programs/outlets/broker.js';
import { installPaused, product } from '../sides/product.js';
import { relay } from '../sides/relay.js';

/** @typedef {import('../programs/outlets/broker.js').Place} Place */

/**
 * @typedef {object} Destination
 * @property {() => Promise<number>} count how many messages it has been given
 * @property {() => Promise<string[]>} bodies of those, in order
 * @property {() => Promise<unknown>} remove
 */

/**
 * @typedef {object} Broker
 * @property {string} name
 * @property {string} kind of the sink, and the name of the relay's outlet
 * @property {string} client
 * @property {string} needs a program
 * @property {number} messages
 * @property {(destination: string) => object} sinkOptions
 * @property {{name: string, sinkOptions: (destination: string) => object}} [variant] further options, to
 *   time the sink with too. A destination's name has the payloads' currency in it.
 * @property {(place: Place) => Promise<Destination>} create
 * @property {(place: Place, messages: number) => string[]} [tool] a command that sends the lines of
 *   its input, or as many messages like them
 * @property {boolean} [forgets] whether it keeps only the latest messages
 * @property {boolean} [showsLoad] whether to report how busy its process was during the extension's drain
 */

const TOOL_INPUT = join(tmpdir(), 'payloads');

/** @type {(name: string, command: (place: Place) => string[]) => import('./trial.js').Side} */
function toolSide(name, command) {
  let exited;
  return {
    name,
    isTool: true,
    async enqueueAll({ db }, relation) {
      await db.query(`COPY (SELECT payload FROM ${relation}) TO ${db.escapeLiteral(TOOL_INPUT)}`);
    },
    async start({ options }) {
      const [program, ...args] = command(options.relay);
      exited = once(spawn(program, args, { stdio: [openSync(TOOL_INPUT), 'ignore', 'inherit'] }), 'exit');
    },
    settled: async () => (await exited)[0] === 0,
  };
}

/**
 * Throws if a message is missing or repeated, or out of the order that the side promises.
 * @param {Broker} broker
 * @param {import('./trial.js').Side} side
 * @param {Destination} destination
 */
async function verify({ messages, forgets }, side, destination) {
  strictEqual(await destination.count(), messages);
  if (side.isTool) return;
  const serials = (await destination.bodies()).map((body) => JSON.parse(body).n);
  ok(forgets ? serials.length > 0 : serials.length === messages, `read ${serials.length} messages`);
  strictEqual(new Set(serials).size, serials.length);
  if (!side.keepsOrder) return;
  const latest = new Int32Array(KEYS);
  for (const n of serials) {
    ok(n > latest[n % KEYS], `message ${n} came after a later one of its key`);
    latest[n % KEYS] = n;
  }
}

/**
 * @param {Broker} broker
 * @param {import('./trial.js').Side} side
 * @param {Place & {pid: number}} place
 * @returns {Promise<{rate: number, busy: number}>} messages a second, and the broker's share of one core
 */
async function measure(broker, side, { pid, ...place }) {
  const { kind, messages } = broker;
  const login = { url: `${HOST}:${place.port}`, username: USER, password: place.password };
  const options = {
    sink: { ...login, ...broker.sinkOptions(place.destination), ...side.sinkOptions?.(place.destination) },
    relay: { outlet: kind, ...place },
  };
  const destination = await broker.create(place);
  let first, last;
  async function arrived() {
    const count = await destination.count();
    last = { at: performance.now() / 1000, cpu: broker.showsLoad ? processSeconds(pid) : 0 };
    if (count > 0) first ??= last;
    return count;
  }
  try {
    const rate = await runTrial(side, options, (trial) => drainByCount(trial, messages, arrived));
    await verify(broker, side, destination);
    return { rate, busy: (last.cpu - first.cpu) / (last.at - first.at) };
  } finally {
    await destination.remove();
  }
}

/** @type {(name: string) => boolean} */
const hasProgram = (name) =>
  [...process.env.PATH.split(':'), '/usr/sbin'].some((directory) => existsSync(join(directory, name)));

/** @type {(kind: string) => boolean} */
function hasDriver(kind) {
  const directory = execFileSync('pg_config', ['--pkglibdir']).toString().trim();
  return existsSync(join(directory, `saga_outbox_${kind}.so`));
}

/**
 * @param {Broker} broker
 * @returns {Promise<import('./report.js').Result>}
 */
export async function compareBroker(broker) {
  const { name, kind, messages } = broker;
  const title = `Drain a backlog of ${formatNumber(messages)} into ${name}`;
  if (!hasDriver(kind)) return { title, skipped: `the ${kind} driver was not built` };
  if (!hasProgram(broker.needs)) return { title, skipped: `${broker.needs} is not installed` };

  const server = new Program('broker.pl', [kind[0].toUpperCase() + kind.slice(1)]);
  const address = JSON.parse(await server.readLine());
  const sink = { ...product, install: ({ db, options }) => installPaused(db, kind, options.sink) };
  const peer = { ...relay, name: `relay, ${broker.client}` };
  const command = (place) => broker.tool(place, messages);
  const tools = broker.tool ? [toolSide(basename(command(address)[0]), command)] : [];
  const variants = broker.variant ? [{ ...sink, ...broker.variant }] : [];
  const sides = [sink, peer, ...tools, ...variants];
  const samples = await alternate(sides, (side, round) =>
    measure(broker, side, { ...address, destination: `orders_EUR_${sides.indexOf(side)}_${round}` }),
  ).finally(() => server.stop());
  const figures = select(samples, (sample) => sample.rate);
  const loads = select(samples, (sample) => sample.busy);
  const load = broker.showsLoad ? `, which used ${Math.round(100 * median(loads, sink))}% of a core` : '';

  // Where twice the relay is more than the broker takes, its own tool sets the target.
  const [target] = [{ times: 2, of: peer }, ...tools.map((of) => ({ times: 0.8, of }))].sort(
    (a, b) => a.times * median(figures, a.of) - b.times * median(figures, b.of),
  );
  const headline = `Backlog to ${name}, beside ${target.of.name}`;
  return { title: title + load, unit: 'msg/s', figures, headline, target: { bound: 'at least', ...target } };
}
