// What an HTTP sink's options cost for each message.
import { compareOptions } from '../lib/options.js';
import { scaled } from '../lib/scale.js';
import { KEYS, runTrial } from '../lib/trial.js';
import { product } from '../sides/product.js';

const SIZES = [
  { name: '300 B', bytes: 300, count: scaled(30_000, 1000) },
  { name: '50 kB', bytes: 50_000, count: scaled(2500, 500) },
];
const BODY = { n: '{$.payload.n}', at: 0, text: '{$.payload.note}' };
const AWS = { region: 'eu-west-1', service: 'sqs', access_key_id: 'id', secret_access_key: 'secret' };

/** @type {(name: string, sink: object, beside?: import('../lib/options.js').Variant) => import('../lib/options.js').Variant} */
const variant = (name, sink, beside) => ({ ...product, name, options: { sink }, beside });

const batch = variant('format: batch', { format: 'batch', batch_size: 20 });
const VARIANTS = [
  variant('none', {}),
  variant('filter, which takes all', { filter: '$.payload.n > 0 && $.payload.note != ""' }),
  variant('request: path, query and headers', {
    request: { path: '/0/{$.key}', query: { n: '{$.payload.n}' }, headers: { 'x-topic': '{$.topic}' } },
  }),
  variant('request: body', { request: { body: BODY } }),
  variant('request: a form', { request: { encoding: 'form', body: BODY } }),
  variant('request: text, with |json', { request: { encoding: 'text', body: '{$.payload|json}' } }),
  variant('request: success_when', { request: { success_when: '$.status == 204' } }),
  variant('aws', { aws: AWS }),
  variant('http_version', { http_version: '1.1' }),
  variant('log_attempts: all', { log_attempts: 'all' }),
  batch,
  variant('format: ndjson, beside batch', { format: 'ndjson', batch_size: 20 }, batch),
];

/** @returns {AsyncGenerator<import('../lib/report.js').Result>} */
export default async function* sinkOptions() {
  // A shaped body has another size, which the receiver must not check.
  const drain = (side, { bytes, count }) =>
    runTrial(side, { keys: KEYS, bytes, receiver: { bytes: undefined } }, (trial) => trial.drain(count));
  yield await compareOptions('Drain a backlog over HTTP, by the size of its payloads', VARIANTS, SIZES, drain);
}
