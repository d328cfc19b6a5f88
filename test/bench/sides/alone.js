// The application with no outbox at all.

/** @type {import('../lib/trial.js').Side} */
export const alone = { name: 'no outbox' };
