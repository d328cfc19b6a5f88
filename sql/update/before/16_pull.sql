
DROP FUNCTION saga_outbox.open_shelf(integer, bigint);
