// The clients of the primary and the managed database.  They do not outlast a crash, so each round
// starts its own.
import fs from 'node:fs';

import { beside, launch, until } from './tools.mjs';

const FOR_EVER = 1e9;
const MANAGED_SHARE = 0.25;

export class Load {
  #clients = [];

  constructor(world, dice) {
    Object.assign(this, { world, dice });
    this.log = fs.openSync(`${world.directory}/clients.log`, 'a');
  }

  #pgbench(script, options, server = this.world.primary) {
    const common = ['--no-vacuum', `--random-seed=${this.dice.below(2 ** 31)}`];
    const args = [...common, `--file=${beside(script)}`, ...options, server.conninfo];
    const client = launch('pgbench', args, ['ignore', 'ignore', this.log]);
    this.#clients.push(client);
    return client;
  }

  /**
   * Transactions a second, the most messages in one, how many to a saga, and how many per client.
   * With mostSagas, no saga is started while that many have not ended.  The managed database gets a
   * quarter as many transactions, unless it is left out.
   */
  produce({ rate, most, perSaga, mostSagas = 0, transactions = FOR_EVER, managed = true }) {
    const sizes = [`--define=most=${most}`, `--define=per_saga=${perSaga}`, `--define=most_sagas=${mostSagas}`];
    const options = (share) => ['--client=4', `--rate=${rate * share}`, `--transactions=${Math.ceil(transactions * share)}`, ...sizes];
    if (managed) this.#pgbench('managed.pgbench', options(MANAGED_SHARE), this.world.managed);
    return this.#pgbench('produce.pgbench', options(1));
  }

  consume() {
    this.#pgbench('consume.pgbench', ['--client=2', `--transactions=${FOR_EVER}`]);
  }

  leaveTransactionOpen({ managed = true } = {}) {
    for (const server of managed ? this.world.producers : [this.world.primary]) {
      const client = launch('psql', ['-Xq', server.conninfo], ['pipe', 'ignore', this.log]);
      client.stdin.on('error', () => client.kill());
      client.stdin.write('BEGIN; SELECT produce(-1, 1, true), transfer();\n');
      this.#clients.push(client);
    }
  }

  /** Maintenance would wait for the open transaction for ever. */
  start(pace, { openTransaction = true } = {}) {
    this.produce(pace);
    this.consume();
    if (openTransaction) this.leaveTransactionOpen(pace);
  }

  async stop() {
    const clients = this.#clients.splice(0);
    clients.forEach((client) => client.kill('SIGKILL'));
    await Promise.all(clients.map((client) => client.ended));
  }

  /**
   * The session of a killed client may yet prepare a transaction, for which maintenance would wait
   * for ever.  So the sessions are counted first.
   */
  async clearUp() {
    const isClear = async (server) => {
      const left = await server.sql(`SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'`);
      return (await this.#endPreparedTransactions(server)) && left === '0';
    };
    await Promise.all(this.world.producers.map((server) => until('the clients have left', () => isClear(server), 30)));
  }

  /** As a transaction manager would.  One that is still in use is left for the next time. */
  async #endPreparedTransactions(server) {
    const commands = await server.sql(
      `SELECT format('%s PREPARED %L', split_part(gid, ' ', 1), gid) FROM pg_prepared_xacts`,
    );
    await Promise.allSettled(commands.split('\n').filter(Boolean).map((each) => server.sql(each)));
    return commands === '';
  }
}
