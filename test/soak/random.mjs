// The plan "random": mishaps from a shuffled deck, with the messages spread evenly between them.
import { MAINTENANCE } from './maintenance.mjs';
import { MISHAPS, nextArrival } from './mishaps.mjs';
import { sleep, until } from './tools.mjs';

// At the full rate, sanitized servers fall so far behind that the source's batches time out.
const PACE = { rate: process.env.ASAN_OPTIONS ? 16 : 160, most: 40, perSaga: 3 };
const KINDS = { ...MISHAPS, ...MAINTENANCE };

/** The first deck has one of each, so that a short run leaves nothing out. */
function* deal(names, dice) {
  yield* dice.shuffle(names);
  for (;;) yield* dice.shuffle(names.flatMap((name) => Array(KINDS[name][0]).fill(name)));
}

/** A count that starts again whenever it has grown waits for progress, not for a speed. */
async function awaitCount(server, query, target) {
  for (let count = -1; count < target; ) {
    const before = count;
    await until('more messages are produced', async () => (count = Number(await server.sql(query))) > before, 30);
  }
}

export function randomPlan({ kills, messages, mayMount, mayRepack }, kinds = KINDS) {
  const obstacles = {
    'full disk': !mayMount && 'this user may not mount a file system in a user namespace',
    pg_repack: !mayRepack && 'it is not installed for this server',
  };
  const names = Object.keys(kinds).filter((name) => !obstacles[name]);

  async function play(world) {
    const dice = world.dice('mishaps');
    const deck = deal(names, dice);
    world.keepResizing();
    for (let round = 1; round <= kills; round++) {
      const name = deck.next().value;
      const isMaintenance = name in MAINTENANCE;
      world.load.start(PACE, { openTransaction: !isMaintenance });
      await awaitCount(world.primary, 'SELECT last_value FROM numbers', (messages * round) / kills);
      await Promise.all([nextArrival(world), nextArrival(world, 'taken')]);
      await world.noteMemory();
      await sleep(dice.below(100));
      await world[isMaintenance ? 'maintain' : 'suffer'](name, () => KINDS[name][1](world, dice));
      if (round % 50 === 0) console.log(`${new Date().toISOString()} ${round} of ${kills} mishaps`);
    }

    // The crashes have taken some back.
    world.load.start(PACE);
    await awaitCount(world.primary, 'SELECT count(*) FROM sent', messages * 1.001);
  }

  return {
    play,
    world: { standby: true, faultRate: 0.002, ownDisks: mayMount },
    skipped: Object.keys(kinds).filter((name) => obstacles[name]).map((name) => `${name}: ${obstacles[name]}`),
  };
}

/** The plan "maintenance": the same with no crash. */
export const maintenancePlan = (options) => randomPlan(options, MAINTENANCE);
