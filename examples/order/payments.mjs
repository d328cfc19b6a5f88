// A payment service without PostgreSQL, which therefore keeps a barrier of its own: one entry per
// saga. A real one would store the entry in the transaction that moves the money.
//
// Usage: node payments.mjs PORT
import { serve } from '../serve.mjs';

const CARD_LIMIT = 100;

/** @type {Map<string, {charged: number, refunded: number}>} */
const payments = new Map();

serve({
  '/charge'({ saga_id, input }) {
    // An entry means a repeat, or a charge that arrives after its refund. Neither moves money.
    if (!payments.has(saga_id)) {
      if (input.total > CARD_LIMIT) return { status: 402, body: 'card declined' };
      payments.set(saga_id, { charged: input.total, refunded: 0 });
    }
    return { status: 200, body: payments.get(saga_id) };
  },

  '/refund'({ saga_id }) {
    const charged = payments.get(saga_id)?.charged ?? 0;
    payments.set(saga_id, { charged, refunded: charged });
    return { status: 200, body: payments.get(saga_id) };
  },
});
