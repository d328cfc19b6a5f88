# A change to a sink takes effect exactly at its commit, and until then delays that sink alone.

setup
{
	SELECT outbox_create_sink('changed', 'notify', jsonb_build_object('channel', 'c'), ARRAY['old']);
	SELECT outbox_create_sink('other', 'notify', jsonb_build_object('channel', 'c'));
}
teardown { DROP EXTENSION saga_outbox; CREATE EXTENSION saga_outbox; }

session operator
step alter { BEGIN; SELECT outbox_alter_sink('changed', topics => ARRAY['new']); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session producer
step before { DO $$ BEGIN PERFORM outbox_enqueue('old', '"before"'), outbox_enqueue('new', '"before"'); END $$; }
step during { DO $$ BEGIN PERFORM outbox_enqueue('old', '"during"'), outbox_enqueue('new', '"during"'); END $$; }
step other_goes_on { SELECT outbox_wait('other'); }
step health { SELECT ok FROM saga_outbox.health WHERE check_name = 'sink_changes'; }
step wait { SELECT outbox_wait(); }
step result
{
	SELECT m.topic, payload, status, (SELECT delivered FROM saga_outbox.sinks WHERE name = sink)
	FROM saga_outbox.deliveries JOIN saga_outbox.messages m USING (id) WHERE sink = 'changed' ORDER BY 2;
}

permutation before alter during other_goes_on health commit wait result health
permutation before alter during other_goes_on rollback wait result
