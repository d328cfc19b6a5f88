// The extension, with default settings unless a trial sets the concurrency.
import { scalar } from '../lib/database.js';
import { TOPIC } from '../lib/trial.js';

const SINK = 'receiver';

/** @type {(key: string, payload: string) => string} */
const enqueue = (key, payload) => `outbox_enqueue('${TOPIC}', ${payload}, key => ${key})`;

/** @type {import('../lib/trial.js').Side} */
export const product = {
  name: 'saga_outbox',

  async install({ db, receiver, concurrency }) {
    await db.query('CREATE EXTENSION saga_outbox');
    await db.query(`SELECT outbox_create_sink($1, 'http', $2, topics => '{order.*}')`, [
      SINK,
      { url: receiver.url, concurrency },
    ]);
    await db.query('SELECT outbox_pause($1)', [SINK]);
  },

  async start({ db }) {
    await db.query('SELECT outbox_resume($1)', [SINK]);
  },

  enqueueOne: (key, payload) => `SELECT ${enqueue(key, payload)}`,

  async enqueueAll({ db }, relation) {
    await db.query(`SELECT count(${enqueue('key', 'payload')}) FROM ${relation}`);
  },

  settled: ({ db }) => scalar(db, 'SELECT outbox_wait($1)', [SINK]),
};
