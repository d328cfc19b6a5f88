// Plays a plan in a new world, checks the history, and reports.  run.sh starts it.
import fs from 'node:fs';
import os from 'node:os';

import { History } from './history.mjs';
import { memoryPlan } from './memory.mjs';
import { pointsPlan } from './points.mjs';
import { FAULTS } from './proxy.mjs';
import { maintenancePlan, randomPlan } from './random.mjs';
import { run } from './tools.mjs';
import { BREAKS, buildVariant } from './variant.mjs';
import { World } from './world.mjs';

const PLANS = { random: randomPlan, maintenance: maintenancePlan, points: pointsPlan, memory: memoryPlan };

function refuse(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

function number(name, fallback) {
  const text = process.env[name] || String(fallback);
  return /^\d+$/.test(text) ? Number(text) : refuse(`${name} must be a whole number, not "${text}"`);
}

function choice(name, choices, fallback) {
  const text = process.env[name] || fallback;
  if (!text || Object.hasOwn(choices, text)) return choices[text];
  return refuse(`${name} must be one of ${Object.keys(choices).join(', ')}, not "${text}"`);
}

const WHO_WAITS = `SELECT pid, backend_type, wait_event, pg_blocking_pids(pid), now() - xact_start, left(query, 80)
  FROM pg_stat_activity WHERE xact_start IS NOT NULL`;

/** What went before a stall is still worth checking. */
async function play(plan, world) {
  try {
    await plan.play(world);
  } catch (error) {
    console.error(error);
    world.history.record('findings', 5, 'the run could not go on', error.message);
    await Promise.all(world.servers.map((server) => server.ready()));
    console.error(await world.primary.psql(['-c', WHO_WAITS, '-c', 'TABLE pg_prepared_xacts']));
  }
  await world.settle();
}

function countNetworkFaults({ proxies }) {
  const total = (fault) => Object.values(proxies).reduce((sum, proxy) => sum + proxy.counts[fault], 0);
  return Object.fromEntries(FAULTS.map((fault) => [fault, total(fault)]));
}

function print({ violations, skipped, library, ...sections }) {
  for (const [title, counts] of Object.entries(sections)) {
    if (!Object.values(counts ?? {}).some(Boolean)) continue;
    console.log(`\n${title}`);
    Object.entries(counts).forEach(([name, count]) => console.log(`${String(count).padStart(10)}  ${name}`));
  }
  console.log(library ? '\nThis was not the release build.' : '');
  skipped.forEach((what) => console.log(`SKIPPED ${what}`));
  for (const { guarantee, what, count, example } of violations) {
    console.log(`VIOLATION of guarantee ${guarantee}, ${count} times: ${what}\n    such as ${example}`);
  }
  if (violations.length === 0) console.log('No violation.');
}

const began = Date.now();
const seed = number('SEED', 1);
const breakage = choice('BREAK', BREAKS);
const plan = choice('PLAN', PLANS, 'random')({
  kills: number('KILLS', 100),
  messages: number('MESSAGES', 100000),
  mayMount: Boolean(process.env.MAY_MOUNT),
  mayRepack: fs.existsSync(`${await run('pg_config', ['--sharedir'])}/extension/pg_repack.control`),
});

const directory = fs.mkdtempSync(`${os.tmpdir()}/soak`);
const edits = [...(plan.edits ?? []), ...(breakage ? [breakage] : [])];
const library = edits.length > 0 && (await buildVariant(`${directory}/variant`, edits, plan.faultPoints));
const history = new History(`${directory}/history`, plan.findingsOnly);
const world = new World(directory, history, seed);

await world.create({ ...plan.world, library });
await play(plan, world);
await history.close(world);

const peak = world.peakMemory > 0 && { 'kB in the dispatcher at most': world.peakMemory };
const report = {
  ...(await history.check(world.away)),
  network: countNetworkFaults(world),
  run: { seed, 'changes in the number of dispatchers': world.resizes, seconds: Math.round((Date.now() - began) / 1000), ...peak },
  skipped: plan.skipped ?? [],
  library,
};
await world.stop();
print(report);
if (process.env.REPORT) fs.writeFileSync(process.env.REPORT, JSON.stringify(report));
process.exit(report.violations.length > 0 ? 1 : 0);
