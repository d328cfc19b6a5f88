// Starts and questions programs/receiver.c.
import { readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Arrivals } from './arrivals.js';
import { Program } from './program.js';
import { waitFor } from './wait.js';

export class Receiver {
  url = '';
  #file = join(tmpdir(), 'arrivals');
  #program;

  /** @param {number} delayMs how long each answer takes */
  async start(delayMs) {
    this.#program = new Program('receiver', [delayMs, this.#file]);
    this.url = `http://127.0.0.1:${await this.#program.readLine()}/events`;
  }

  /** @returns {Promise<{distinct: number, requests: number}>} */
  async counts() {
    const [distinct, requests] = (await this.#program.prompt()).split(' ').map(Number);
    return { distinct, requests };
  }

  /**
   * Waits for this many messages, and throws unless each came exactly once.
   * @param {number} expected
   * @returns {Promise<Arrivals>}
   */
  async expect(expected) {
    let counts = await this.counts();
    while (counts.distinct < expected) {
      const before = counts.distinct;
      await waitFor(`more than ${before} of ${expected} messages arrive`, async () => {
        counts = await this.counts();
        return counts.distinct > before;
      });
    }
    if (counts.distinct !== expected || counts.requests !== expected) {
      throw new Error(
        `expected ${expected} messages, got ${counts.distinct} in ${counts.requests} requests`,
      );
    }
    return new Arrivals(await readFile(this.#file));
  }

  async stop() {
    await this.#program?.stop();
    await rm(this.#file, { force: true });
  }
}
