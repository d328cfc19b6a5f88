// The clients of the primary.  They do not outlast a crash, so each round starts its own.
import fs from 'node:fs';

import { beside, launch } from './tools.mjs';

const FOR_EVER = 1e9;

export class Load {
  #clients = [];

  constructor(world, dice) {
    Object.assign(this, { world, dice });
    this.log = fs.openSync(`${world.directory}/clients.log`, 'a');
  }

  #pgbench(script, options) {
    const common = ['--no-vacuum', `--random-seed=${this.dice.below(2 ** 31)}`];
    const args = [...common, `--file=${beside(script)}`, ...options, this.world.primary.conninfo];
    const client = launch('pgbench', args, ['ignore', 'ignore', this.log]);
    this.#clients.push(client);
    return client;
  }

  /**
   * Transactions a second, the most messages in one, how many to a saga, and how many per client.
   * With mostSagas, no saga is started while that many have not ended.
   */
  produce({ rate, most, perSaga, mostSagas = 0, transactions = FOR_EVER }) {
    const sizes = [`--define=most=${most}`, `--define=per_saga=${perSaga}`, `--define=most_sagas=${mostSagas}`];
    return this.#pgbench('produce.pgbench', ['--client=4', `--rate=${rate}`, `--transactions=${transactions}`, ...sizes]);
  }

  consume() {
    this.#pgbench('consume.pgbench', ['--client=2', `--transactions=${FOR_EVER}`]);
  }

  leaveTransactionOpen() {
    const client = launch('psql', ['-Xq', this.world.primary.conninfo], ['pipe', 'ignore', this.log]);
    client.stdin.on('error', () => client.kill());
    client.stdin.write('BEGIN; SELECT produce(-1, 1, true), transfer();\n');
    this.#clients.push(client);
  }

  /** Maintenance would wait for the open transaction for ever. */
  start(pace, { openTransaction = true } = {}) {
    this.produce(pace);
    this.consume();
    if (openTransaction) this.leaveTransactionOpen();
  }

  async stop() {
    const clients = this.#clients.splice(0);
    clients.forEach((client) => client.kill('SIGKILL'));
    await Promise.all(clients.map((client) => client.ended));
  }

  /** As a transaction manager would.  One that is still in use is left for the next time. */
  async endPreparedTransactions() {
    const { primary } = this.world;
    const commands = await primary.sql(
      `SELECT format('%s PREPARED %L', split_part(gid, ' ', 1), gid) FROM pg_prepared_xacts`,
    );
    await Promise.allSettled(commands.split('\n').filter(Boolean).map((each) => primary.sql(each)));
    return commands === '';
  }
}
