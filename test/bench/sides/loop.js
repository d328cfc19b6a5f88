// What the steps and a log of them cost with no coordinator: one PL/pgSQL loop that commits after
// each step and never waits for the disk. It has no clients, retries or compensation.
import { scalar } from '../lib/database.js';
import { STEPS } from '../lib/steps.js';

/** @type {(step: {action: string}, seq: number) => string} */
const perform = ({ action }, seq) => `
  PERFORM ${action}(step);
  INSERT INTO step_log VALUES (n, ${seq}, '${action}', clock_timestamp());
  COMMIT;`;

const SCHEMA = `
  CREATE TABLE step_log (saga bigint, seq int, step text, at timestamptz, PRIMARY KEY (saga, seq));

  CREATE PROCEDURE run_sagas(seconds float8, INOUT count int = 0) LANGUAGE plpgsql AS $$
  DECLARE
    deadline timestamptz := clock_timestamp() + make_interval(secs => seconds);
    n bigint;
    step jsonb;
  BEGIN
    WHILE clock_timestamp() < deadline LOOP
      n := nextval('saga_serials');
      step := jsonb_build_object('input', bench_input(n, false));
      ${STEPS.map(perform).join('')}
      count := count + 1;
    END LOOP;
  END $$;

  SET synchronous_commit = off`;

/** @type {import('../lib/trial.js').Side} */
export const loop = {
  name: 'PL/pgSQL loop',

  async install({ db }) {
    await db.query(SCHEMA);
  },

  runSagas: ({ db }, seconds) => scalar(db, 'CALL run_sagas($1)', [seconds]),
};
