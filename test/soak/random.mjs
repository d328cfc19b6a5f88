// The plan "random": mishaps from a shuffled deck, with the messages spread evenly between them.
import { MISHAPS, nextArrival } from './mishaps.mjs';
import { sleep, until } from './tools.mjs';

const PACE = { rate: 200, most: 40, perSaga: 3 };

/** The first deck has one of each, so that a short run leaves nothing out. */
function* deal(names, dice) {
  yield* dice.shuffle(names);
  for (;;) yield* dice.shuffle(names.flatMap((name) => Array(MISHAPS[name][0]).fill(name)));
}

/** A count that starts again whenever it has grown waits for progress, not for a speed. */
async function awaitCount(server, query, target) {
  for (let count = -1; count < target; ) {
    const before = count;
    await until('more messages are produced', async () => (count = Number(await server.sql(query))) > before, 30);
  }
}

export function randomPlan({ kills, messages, mayMount }) {
  const names = Object.keys(MISHAPS).filter((name) => mayMount || name !== 'full disk');

  async function play(world) {
    const dice = world.dice('mishaps');
    const deck = deal(names, dice);
    world.keepResizing();
    for (let round = 1; round <= kills; round++) {
      const name = deck.next().value;
      world.load.start(PACE);
      await awaitCount(world.primary, 'SELECT last_value FROM numbers', (messages * round) / kills);
      await nextArrival(world);
      await world.noteMemory();
      await sleep(dice.below(100));
      await world.suffer(name, () => MISHAPS[name][1](world, dice));
      if (round % 50 === 0) console.log(`${new Date().toISOString()} ${round} of ${kills} kills`);
    }

    // The crashes have taken some back.
    world.load.start(PACE);
    await awaitCount(world.primary, 'SELECT count(*) FROM sent', messages * 1.001);
  }

  return {
    play,
    world: { standby: true, faultRate: 0.002, ownDisks: mayMount },
    skipped: mayMount ? [] : ['full disk: this user may not mount a file system in a user namespace'],
  };
}
