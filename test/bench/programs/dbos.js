// A DBOS application with one workflow. SQL steps are its exactly-once transactions. Workflows are
// called directly, which is its fastest way: no queue, and no polling for the result.
//
// Usage: node dbos.js URL CONCURRENCY PLAN, with the database in the PG* variables.
//
// It answers each line of input, "run SECONDS" or "time COUNT", with a line of JSON.
import { createInterface } from 'node:readline';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { PostgresDataSource } from '@dbos-inc/postgres-datasource';
import { STEPS, timeEach } from '../lib/steps.js';
import { connectWebhook } from './webhook.js';

const POOL_SIZE = 16;
const RAISE_EXCEPTION = 'P0001';

const [url, concurrency, plan] = process.argv.slice(2);
const { PGHOST, PGUSER, PGDATABASE } = process.env;
const source = new PostgresDataSource('bench', { max: POOL_SIZE, onnotice() {} });

/** @typedef {(input: {n: number}) => Promise<void>} Operation */

/** @type {(name: string) => Operation} */
const transaction = (name) =>
  source.registerTransaction(
    async (input) => {
      const sql = source.client;
      await sql`SELECT ${sql(name)}(${sql.json({ input })})`;
    },
    { name },
  );

/** @type {(name: string, path: string) => Operation} */
function request(name, path) {
  const post = connectWebhook(url + path, Number(concurrency));
  return DBOS.registerStep(
    async (input) => {
      const id = `${DBOS.workflowID}-${name}`;
      const body = JSON.stringify({ step: name, input });
      if (!(await post({ id, topic: name, key: DBOS.workflowID, body }))) {
        throw new Error('step not accepted');
      }
    },
    { name },
  );
}

const steps = STEPS.map(({ action, compensation, path }) =>
  plan === 'http'
    ? { act: request(action, path) }
    : { act: transaction(action), undo: compensation && transaction(compensation) },
);

const order = DBOS.registerWorkflow(
  async (input) => {
    const done = [];
    try {
      for (const step of steps) {
        await step.act(input);
        done.unshift(step);
      }
    } catch (error) {
      if (error.code !== RAISE_EXCEPTION) throw error;
      for (const step of done) await step.undo(input);
    }
  },
  { name: 'order' },
);

let started = 0;

/** Runs one saga to its end, with the input of bench_input(). */
function runOne() {
  const n = ++started;
  const input = { n, at: 0, item: n % 10000, account: (n * 7) % 10000, refuse: plan === 'refused' };
  return DBOS.withNextWorkflowID(`order-${n}`, () => order(input));
}

/** @type {Record<string, (argument: number) => Promise<unknown>>} */
const commands = {
  async run(seconds) {
    const before = started;
    const deadline = performance.now() + seconds * 1000;
    const client = async () => {
      while (performance.now() < deadline) await runOne();
    };
    await Promise.all(Array.from({ length: Number(concurrency) }, client));
    return started - before;
  },
  time: (count) => timeEach(count, runOne),
};

DBOS.setConfig({
  name: 'bench',
  // It insists on a host name, which the socket directory in the query then overrides.
  systemDatabaseUrl: `postgresql://${PGUSER}@localhost/${PGDATABASE}?host=${PGHOST}&sslmode=disable`,
  systemDatabasePoolSize: POOL_SIZE,
  logLevel: 'error',
  enableOTLP: false,
  runAdminServer: false,
});
await DBOS.launch();
console.log('ready');

for await (const line of createInterface(process.stdin)) {
  const [command, argument] = line.split(' ');
  console.log(JSON.stringify(await commands[command](Number(argument))));
}
await DBOS.shutdown();
