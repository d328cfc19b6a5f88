# The log's stable order is the order of commits, and an open transaction delays no other.

setup { SELECT outbox_create_sink('s', 'notify', jsonb_build_object('channel', 'c')); }
teardown { DROP EXTENSION saga_outbox; CREATE EXTENSION saga_outbox; }

session slow
step slow_enqueue { BEGIN; DO $$ BEGIN PERFORM outbox_enqueue('t', '"slow"'); END $$; }
step slow_commit { COMMIT; }
step slow_rollback { ROLLBACK; }

session quick
step quick_enqueue { DO $$ BEGIN PERFORM outbox_enqueue('t', '"quick"'); END $$; }

session reader
step read { SELECT cursor, payload FROM outbox_read(); }
step wait { SELECT outbox_wait('s'); }
step late_sink { SELECT outbox_create_sink('late', 'notify', jsonb_build_object('channel', 'c')); }
step deliveries
{
	SELECT sink, payload, status FROM saga_outbox.deliveries JOIN saga_outbox.messages USING (id) ORDER BY 1, 2;
}
step wait_late { SELECT outbox_wait('late'); }

permutation slow_enqueue quick_enqueue wait read slow_commit read
permutation slow_enqueue quick_enqueue read slow_rollback quick_enqueue read

# A new sink gets what commits after it was created, whenever that was enqueued.
permutation slow_enqueue quick_enqueue late_sink slow_commit wait wait_late deliveries
