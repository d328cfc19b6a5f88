// One measurement of one side, with a database and a receiver of its own.
import { readFileSync } from 'node:fs';
import pg from 'pg';
import { scalar, withConnection } from './database.js';
import { Program } from './program.js';
import { Receiver } from './receiver.js';

/**
 * One way to get messages to the receiver, or to run sagas. A side needs only the members that its rows use.
 * @typedef {object} Side
 * @property {string} name
 * @property {TrialOptions} [options] in place of the row's
 * @property {boolean} [keepsOrder] whether it promises the order of each key
 * @property {number} [warmUpSeconds] for sagas, if it needs longer than the others
 * @property {(trial: Trial) => Promise<void>} [install] sets up, with delivery stopped
 * @property {(trial: Trial) => Promise<void>} [start] starts delivery
 * @property {(key: string, payload: string) => string} [enqueueOne] a statement that enqueues one
 *   message, from two SQL expressions
 * @property {(trial: Trial, relation: string) => Promise<void>} [enqueueAll] enqueues the columns
 *   key and payload of a relation, in one statement
 * @property {(trial: Trial) => Promise<boolean>} [settled] whether every delivery is recorded
 * @property {(trial: Trial, seconds: number) => Promise<number>} [runSagas] starts sagas for so
 *   long, waits until all have ended as planned, and returns how many there were
 * @property {(trial: Trial, count: number) => Promise<void>} [verifySagas] if they have effects
 *   other than those that lib/sagas.js knows
 * @property {(trial: Trial, count: number) => Promise<number[]>} [timeSagas] runs sagas one at a
 *   time, and returns the milliseconds that each took
 */

/**
 * @typedef {object} TrialOptions
 * @property {number} [concurrency] requests in flight; by default each side's own choice
 * @property {number} [keys] how many different keys a backlog has; the receiver checks their order
 * @property {number} [bytes] the size of a backlog's payloads
 * @property {number} [batchSize] messages in a request, as an array of envelopes
 * @property {import('./receiver.js').ReceiverOptions} [receiver] the senders follow its
 *   certificate and secret
 * @property {object} [sink] further options of the extension's sink
 * @property {object} [source] further options of its source
 * @property {string} [schema] the SQL that makes a source's table, if it is not the producer's
 * @property {object} [relay] further options of programs/relay.js
 * @property {import('./sagas.js').Plan} [plan] what a saga does
 * @property {object} [request] further members of the targets of its HTTP steps
 * @property {boolean} [confirms] whether its steps are confirmed, which makes it TCC
 * @property {import('./remote.js').Remote} [remote] the other server
 */

export const DATABASE = 'bench';
export const TOPIC = 'order.paid';
export const KEYS = 50_000;
const PAYLOAD_BYTES = 230;
export const WORKLOAD = readFileSync(new URL('../workload.sql', import.meta.url), 'utf8');

export class Trial {
  receiver = new Receiver();
  /** @type {Program[]} */
  #programs = [];
  /** @type {pg.Client[]} */
  #connections = [];

  /**
   * @param {Side} side
   * @param {pg.Client} db
   * @param {TrialOptions} options
   */
  constructor(side, db, options) {
    this.side = side;
    this.db = db;
    this.options = { ...options, ...side.options };
    this.plan = this.options.plan;
  }

  async open() {
    await this.db.query(WORKLOAD);
    const bytes = await scalar(this.db, 'SELECT octet_length(bench_payload(1)::text)');
    if (bytes !== PAYLOAD_BYTES) throw new Error(`a payload has ${bytes} bytes`);
    const { keys, receiver } = this.options;
    const orderedKeys = this.side.keepsOrder ? keys : undefined;
    await this.receiver.start({ orderedKeys, bytes: this.options.bytes, ...receiver });
    await this.side.install?.(this);
  }

  /**
   * Starts a sender in programs/, which is stopped when the trial ends.
   * @param {string} name
   * @param {number} bestConcurrency for a trial that sets none
   * @param {string[]} args
   * @returns {Program}
   */
  spawn(name, bestConcurrency, ...args) {
    const all = [this.receiver.url, this.options.concurrency ?? bestConcurrency, ...args];
    const program = new Program(name, all, { PGDATABASE: DATABASE });
    this.#programs.push(program);
    return program;
  }

  /**
   * Opens a further connection, which is closed when the trial ends.
   * @param {pg.ClientConfig} [place]
   * @returns {Promise<pg.Client>}
   */
  async connect(place = { database: DATABASE }) {
    const db = new pg.Client(place);
    await db.connect();
    this.#connections.push(db);
    return db;
  }

  /** @param {number} count how many messages to enqueue, in one statement */
  async enqueue(count) {
    const { keys = KEYS, bytes } = this.options;
    const source = bytes
      ? `bench_sized_messages(1, ${count}, ${keys}, ${bytes})`
      : `bench_messages(1, ${count}, ${keys})`;
    await this.side.enqueueAll(this, source);
  }

  /** Brings every side to the same state: fresh statistics, no dirty page. */
  async settle() {
    await this.db.query('ANALYZE; CHECKPOINT');
  }

  async startDelivery() {
    await this.settle();
    await this.side.start?.(this);
  }

  /**
   * Builds a backlog and delivers it.
   * @param {number} count
   * @returns {Promise<number>} messages a second
   */
  async drain(count) {
    await this.enqueue(count);
    await this.startDelivery();
    return (await this.receiver.expect(count)).drainRate();
  }

  async close() {
    for (const db of this.#connections) await db.end();
    for (const program of this.#programs) await program.stop();
    await this.receiver.stop();
  }
}

/**
 * @template T
 * @param {Side} side
 * @param {TrialOptions} options
 * @param {(trial: Trial) => Promise<T>} measure
 * @returns {Promise<T>}
 */
export function runTrial(side, options, measure) {
  return withConnection('postgres', async (admin) => {
    await admin.query(`CREATE DATABASE ${DATABASE}`);
    return withConnection(DATABASE, async (db) => {
      const trial = new Trial(side, db, options);
      try {
        await trial.open();
        return await measure(trial);
      } catch (cause) {
        throw new Error(`the trial of ${side.name} failed`, { cause });
      } finally {
        await trial.close();
      }
    }).finally(() => admin.query(`DROP DATABASE ${DATABASE} WITH (FORCE)`));
  });
}
