
-- 0.1.0 knew only the database, so a copy of a template stays one.
INSERT INTO saga_outbox.servers
SELECT i.database, system_id, timeline, backup, inode, created, now() FROM saga_outbox.installation i, saga_outbox.server_marks();
