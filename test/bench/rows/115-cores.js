// One sink's backlog, by the number of dispatchers and of HTTP threads in each; and sagas, by executors.
import { compareSpreads } from '../lib/cores.js';
import { compareExecutors } from '../lib/executors.js';
import { scaled } from '../lib/scale.js';

/** @type {(dispatchers: number, threads: number) => import('../lib/cores.js').Spread} */
const spread = (dispatchers, threads) => ({ dispatchers, threads });

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* cores() {
  yield* compareSpreads('one message a request', scaled(200_000), {}, [
    spread(1, 2),
    spread(1, 1),
    spread(1, 4),
    spread(2, 1),
    spread(4, 1),
  ]);
  yield* compareSpreads('100 messages a request', scaled(1_000_000), { batchSize: 100 }, [
    spread(1, 2),
    spread(2, 1),
    spread(4, 1),
  ]);
  yield* compareExecutors(scaled(30_000), [1, 2, 4]);
}
