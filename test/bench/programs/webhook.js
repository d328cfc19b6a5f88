// The HTTP client of both Node peers. It uses undici's lowest-level call, which builds no stream,
// promise chain or header object for the answer.
import { Pool } from 'undici';

/** @typedef {{id: string, topic: string, key: string, body: string}} Message */

/**
 * Opens kept-alive connections, and returns a function that posts a message and resolves to
 * whether it was accepted.
 * @param {string} url
 * @param {number} connections
 * @returns {(message: Message) => Promise<boolean>}
 */
export function connectWebhook(url, connections) {
  const { origin, pathname } = new URL(url);
  const pool = new Pool(origin, { connections });

  return ({ id, topic, key, body }) =>
    new Promise((resolve) => {
      const headers = {
        'content-type': 'application/json',
        'webhook-id': id,
        'webhook-timestamp': String(Math.floor(Date.now() / 1000)),
        'outbox-topic': topic,
        'outbox-key': key,
      };
      let accepted = false;
      pool.dispatch(
        { method: 'POST', path: pathname, headers, body },
        {
          onConnect() {},
          onHeaders(status) {
            accepted = status >= 200 && status < 300;
            return true;
          },
          onData: () => true,
          onComplete: () => resolve(accepted),
          onError: () => resolve(false),
        },
      );
    });
}
