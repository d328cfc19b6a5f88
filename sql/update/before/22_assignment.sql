
DROP FUNCTION saga_outbox.carriers, saga_outbox.is_misdealt, saga_outbox.deal;
