// The receiving bank's HTTP interface. It calls psql only to need no driver.
//
// Usage: node south.mjs PORT, with the database of south.sql in the PG* variables.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { serve } from '../serve.mjs';

const PSQL = ['-XAt', '--set=ON_ERROR_STOP=1', '--set=VERBOSITY=verbose'];
const RAISED = /P0001: (.*)/;

/**
 * Answers only once the transaction has committed or rolled back.
 * @param {import('../serve.mjs').Step} step
 * @param {1 | -1} sign
 * @returns {Promise<import('../serve.mjs').Answer>}
 */
async function book(step, sign) {
  const psql = promisify(execFile)('psql', [...PSQL, `--set=step=${JSON.stringify(step)}`]);
  psql.child.stdin.end(`SELECT book(:'step', ${sign})`);
  try {
    const { stdout } = await psql;
    return { status: 200, body: JSON.parse(stdout.trim() || 'null') };
  } catch (error) {
    // Only the bank's own RAISE is a refusal. After any other error the outcome is unknown.
    const refusal = error.stderr?.match(RAISED);
    if (!refusal) throw error;
    return { status: 422, body: refusal[1] };
  }
}

serve({
  '/credit': (step) => book(step, 1),
  '/take-back': (step) => book(step, -1),
});
