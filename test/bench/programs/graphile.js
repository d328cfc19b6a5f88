// graphile-worker with one task, which posts its message.
//
// Usage: node graphile.js URL CONCURRENCY, with the database in the PG* variables.
import { Logger, run } from 'graphile-worker';
import { connectWebhook } from './webhook.js';

const [url, concurrency] = process.argv.slice(2);
const post = connectWebhook(url, Number(concurrency));

const runner = await run({
  noHandleSignals: true,
  // The default logger prints a line per job.
  logger: new Logger(() => (level, message) => {
    if (level === 'error') console.error(message);
  }),
  taskList: {
    async deliver(message, { job }) {
      if (!(await post({ ...message, id: job.id }))) throw new Error('message not accepted');
    },
  },
  // The pool size and batching of https://worker.graphile.org/docs/performance.
  preset: {
    worker: {
      concurrentJobs: Number(concurrency),
      maxPoolSize: Number(concurrency) + 1,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    },
  },
});
console.log('ready');
await runner.promise;
