// What operators do to a running database.  None of it may fail a client, or have anything repeated.
import { USER } from './server.mjs';
import { run } from './tools.mjs';

const OUR_TABLES = `SELECT indrelid::regclass, c.relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
  WHERE relnamespace = 'saga_outbox'::regnamespace AND indisunique AND indexprs IS NULL`;

const TABLES_AT_ONCE = 10;

const someOfOurs = async (server, dice) =>
  dice.shuffle((await server.sql(OUR_TABLES)).split('\n')).slice(0, TABLES_AT_ONCE).map((row) => row.split('|'));

const runEach = (server, commands) => server.psql(commands.flatMap((command) => ['-c', command]));

/** The commands are made from the name of a table and of its key's index. */
const onOurTables = (commands) => async ({ primary }, dice) => {
  await runEach(primary, (await someOfOurs(primary, dice)).flatMap((names) => commands(...names)));
};

async function repack({ primary }, dice) {
  const tables = (await someOfOurs(primary, dice)).map(([table]) => table);
  const env = { ...process.env, PGOPTIONS: '-c synchronous_commit=local' };
  await primary.sql('CREATE EXTENSION IF NOT EXISTS pg_repack');
  const options = [...tables, 'accounts', 'stock_low'].map((table) => `--table=${table}`);
  await run('pg_repack', [...options, `--host=${primary.directory}`, '--port=5432', `--username=${USER}`, 'postgres'], { env });
}

const indexes = (kind) => onOurTables((table) => {
  const column = /log_|parked|scheduled/.test(table) ? 'topic' : /saga_runs/.test(table) ? 'lower(state)' : '(1)';
  return [`CREATE INDEX ${kind} extra ON ${table} (${column})`, `DROP INDEX ${kind} saga_outbox.extra`];
});

const CAPTURED_DDL = [
  [
    'ALTER TABLE stock DETACH PARTITION stock_low',
    'UPDATE stock_low SET n = n + 1000',
    'ALTER TABLE stock ATTACH PARTITION stock_low FOR VALUES FROM (0) TO (320)',
  ],
  ['ALTER TABLE stock ADD extra float8 DEFAULT random()', 'ALTER TABLE stock RENAME extra TO other', 'ALTER TABLE stock DROP other'],
  ['ALTER TABLE stock ALTER n TYPE numeric USING n + 0.5', 'ALTER TABLE stock ALTER n TYPE int'],
];

const TRACKED_DDL = [
  `CREATE TABLE copied (LIKE accounts INCLUDING ALL); INSERT INTO copied TABLE accounts; DROP TABLE accounts;
   ALTER TABLE copied RENAME TO accounts; PERFORM undo_track('accounts')`,
  'CREATE TEMP TABLE kept AS TABLE accounts; TRUNCATE accounts; INSERT INTO accounts TABLE kept',
  `ALTER TABLE accounts RENAME balance TO old; ALTER TABLE accounts ADD balance bigint; UPDATE accounts SET balance = old;
   ALTER TABLE accounts DROP old`,
  'ALTER TABLE accounts ADD extra int DEFAULT 1; ALTER TABLE accounts DROP extra',
];

/** It is refused while sagas hold rows of the table, and then changes nothing. */
const unlessLocked = (commands) =>
  `DO $$ BEGIN LOCK accounts; ${commands}; EXCEPTION WHEN lock_not_available THEN NULL; END $$`;

/** How many of each are in a deck, and what they do. */
export const MAINTENANCE = {
  'REINDEX CONCURRENTLY': [1, ({ primary }) => primary.sql('REINDEX SCHEMA CONCURRENTLY saga_outbox')],
  REINDEX: [1, ({ primary }) => primary.sql('REINDEX SCHEMA saga_outbox')],
  'VACUUM FULL': [1, onOurTables((table) => [`VACUUM FULL ${table}`])],
  CLUSTER: [1, onOurTables((table, index) => [`CLUSTER ${table} USING ${index}`, `ALTER TABLE ${table} SET WITHOUT CLUSTER`])],
  pg_repack: [1, repack],
  'CREATE INDEX': [1, (world, dice) => indexes(dice.chance(0.5) ? 'CONCURRENTLY' : '')(world, dice)],
  'DDL on a captured table': [1, ({ primary }, dice) => runEach(primary, dice.shuffle(CAPTURED_DDL).flat())],
  'DDL on a tracked table': [1, ({ primary }, dice) => runEach(primary, dice.shuffle(TRACKED_DDL).map(unlessLocked))],
};
