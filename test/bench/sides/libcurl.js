// programs/curl_loop.c, posting the same messages from a file.
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TOPIC } from '../lib/trial.js';

const CONCURRENCY = 64;
const FILE = join(tmpdir(), 'messages');

/** @type {import('../lib/trial.js').Side} */
export const libcurl = {
  name: 'bare libcurl',

  async start(trial) {
    trial.spawn('curl_loop', CONCURRENCY, TOPIC, FILE);
  },

  async enqueueAll({ db }, relation) {
    await db.query(`COPY (SELECT key, payload FROM ${relation}) TO ${db.escapeLiteral(FILE)}`);
  },
};
