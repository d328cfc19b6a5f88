# Transactions that use one dedupe key, or lock one key.

teardown { DROP EXTENSION saga_outbox; CREATE EXTENSION saga_outbox; }

session a
setup { BEGIN; }
step a_dedupe { DO $$ BEGIN PERFORM outbox_enqueue('t', '"a"', dedupe_key => 'k'); END $$; }
step a_lock { DO $$ BEGIN PERFORM outbox_enqueue('t', '"a"', 'k', lock_key => true); END $$; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_dedupe { DO $$ BEGIN PERFORM outbox_enqueue('t', '"b"', dedupe_key => 'k'); END $$; }
step b_lock { DO $$ BEGIN PERFORM outbox_enqueue('t', '"b"', 'k', lock_key => true); END $$; }
step b_lock_other { DO $$ BEGIN PERFORM outbox_enqueue('t', '"other"', 'j', lock_key => true); END $$; }
step read { SELECT payload FROM outbox_read(); }

permutation a_dedupe b_dedupe a_commit read
permutation a_dedupe b_dedupe a_rollback read
permutation a_lock b_lock_other read b_lock a_lock a_commit read
