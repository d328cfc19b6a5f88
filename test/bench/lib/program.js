// The child processes of a trial.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

/** A running file of programs/. Its errors go to our stderr. */
export class Program {
  #name;
  #child;
  #lines;
  #closed;

  /**
   * @param {string} name
   * @param {(string | number)[]} args
   * @param {Record<string, string>} [env] additions to the environment
   */
  constructor(name, args, env) {
    const path = fileURLToPath(new URL(`../programs/${name}`, import.meta.url));
    const [command, ...rest] = name.endsWith('.js') ? [process.execPath, path] : [path];
    this.#name = name;
    this.#child = spawn(command, [...rest, ...args.map(String)], {
      env: { ...process.env, ...env },
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    this.#lines = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
    this.#closed = once(this.#child, 'close');
  }

  /** @returns {Promise<string>} the next line of its output */
  async readLine() {
    const { done, value } = await this.#lines.next();
    if (done) throw new Error(`${this.#name} ended unexpectedly`);
    return value;
  }

  /**
   * @param {string} [line]
   * @returns {Promise<string>} its answer
   */
  prompt(line = '') {
    this.#child.stdin.write(`${line}\n`);
    return this.readLine();
  }

  async stop() {
    this.#child.kill();
    await this.#closed;
  }
}
