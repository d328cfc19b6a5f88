// The HTTP side of the example participants.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/**
 * What the coordinator posts.
 * @typedef {{saga_id: string, step: string, op: string, input: Record<string, any>}} Step
 */

/** @typedef {{status: number, body: unknown}} Answer */

/**
 * Serves on the port that the command line names, and prints the URL.
 * @param {Record<string, (step: Step) => Answer | Promise<Answer>>} handlers by path
 */
export function serve(handlers) {
  /** @type {(request: import('node:http').IncomingMessage) => Promise<Answer>} */
  const answer = async (request) => {
    const handler = handlers[request.url];
    if (!handler) return { status: 404, body: 'no such operation' };
    try {
      return await handler(await json(request));
    } catch (error) {
      // 500 says "I cannot tell what happened", so the step is retried, or else compensated.
      return { status: 500, body: error.message };
    }
  };

  const server = createServer(async (request, response) => {
    const { status, body } = await answer(request);
    console.log(`${request.url} ${status} ${JSON.stringify(body)}`);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  server.listen(Number(process.argv[2] ?? 0), '127.0.0.1', () => {
    console.log(`http://127.0.0.1:${server.address().port}`);
  });
}
