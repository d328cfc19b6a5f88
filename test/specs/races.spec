# A participant's operations race, and one of them is rolled back.

teardown { TRUNCATE saga_outbox.inbox, saga_outbox.barriers; }

session a
setup { BEGIN; }
step a_claim { SELECT inbox_claim('consumer', 'key'); }
step a_try { SELECT saga_barrier('gid', 'branch', 'try'); }
step a_cancel { SELECT saga_barrier('gid', 'branch', 'cancel'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_claim { SELECT inbox_claim('consumer', 'key'); }
step b_try { SELECT saga_barrier('gid', 'branch', 'try'); }
step b_cancel { SELECT saga_barrier('gid', 'branch', 'cancel'); }

permutation a_claim b_claim a_commit
permutation a_claim b_claim a_rollback
permutation a_try b_cancel a_commit
permutation a_try b_cancel a_rollback b_try
permutation a_cancel b_try a_commit
permutation b_try a_cancel b_cancel a_commit
