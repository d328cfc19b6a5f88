// A backlog on a server without the extension, taken by a source and sent on.
import { onManagedServer } from '../lib/managed.js';
import { formatNumber } from '../lib/report.js';
import { scaled } from '../lib/scale.js';
import { KEYS } from '../lib/trial.js';
import { relay } from '../sides/relay.js';
import { drainFromFirstArrival } from '../sides/source.js';

const CASES = [
  { what: '100 messages a request', batchSize: 100, messages: scaled(400_000), times: 2 },
  { what: 'one message a request', messages: scaled(200_000), times: 1 },
];

export default () =>
  onManagedServer(async function* sourceDrain(compare) {
    for (const { what, batchSize, messages, times } of CASES) {
      yield {
        title: `Drain another server's backlog of ${formatNumber(messages)}, ${what}`,
        unit: 'msg/s',
        figures: await compare({ batchSize, keys: KEYS }, (trial) => drainFromFirstArrival(trial, messages)),
        headline: `Through a source, ${what}, beside the relay`,
        target: { bound: 'at least', times, of: relay },
      };
    }
  });
