// One sink's backlog, by the number of dispatchers; and sagas, by executors.
import { AUTOMATIC, compareDispatchers } from '../lib/cores.js';
import { compareExecutors } from '../lib/executors.js';
import { scaled } from '../lib/scale.js';

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* cores() {
  yield* compareDispatchers('one message a request', scaled(200_000), {}, [AUTOMATIC, 1, 2, 4]);
  yield* compareDispatchers('100 messages a request', scaled(1_000_000), { batchSize: 100 }, [AUTOMATIC, 1, 2, 4]);
  yield* compareExecutors(scaled(30_000), [1, 2, 4]);
}
