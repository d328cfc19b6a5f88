// The same saga as a DBOS workflow, run by programs/dbos.js.

const CONCURRENCY = 32;

/** @type {WeakMap<import('../lib/trial.js').Trial, import('../lib/program.js').Program>} */
const programs = new WeakMap();

/** @type {(trial: import('../lib/trial.js').Trial, command: string) => Promise<any>} */
const ask = async (trial, command) => JSON.parse(await programs.get(trial).prompt(command));

/** @type {import('../lib/trial.js').Side} */
export const dbos = {
  name: 'DBOS',

  // Node's compiler takes some hundreds of workflows to bring it up to speed.
  warmUpSeconds: 4,

  async install(trial) {
    const program = trial.spawn('dbos.js', CONCURRENCY, trial.plan);
    programs.set(trial, program);
    await program.readLine();
  },

  runSagas: (trial, seconds) => ask(trial, `run ${seconds}`),

  timeSagas: (trial, count) => ask(trial, `time ${count}`),
};
