# A dump of a dropped role's sink and saga must not give them to the role that has its number elsewhere.

use strict;
use warnings;

use Outbox::Test;

my $source = Outbox::Node->launch;
my $number = $source->sql(q{CREATE ROLE leaver LOGIN; SELECT 'leaver'::regrole::oid});
$source->sql(
	q{CREATE TABLE seen (who text);
	GRANT INSERT ON seen TO PUBLIC;
	CREATE FUNCTION note(jsonb) RETURNS void LANGUAGE sql AS 'INSERT INTO public.seen VALUES (current_user)';
	SELECT saga_outbox.grant_access('leaver', 'admin');
	SET ROLE leaver;
	SELECT outbox_create_sink('notes', 'sql', '{"function": "note"}');
	SELECT saga_define('noting', '[{"name": "note", "action": {"sql": "note"}}]');
	RESET ROLE;
	DROP OWNED BY leaver;
	DROP ROLE leaver});
my $dump = $source->basedir . '/dump';
$source->command_ok(['pg_dump', '--format=custom', "--file=$dump", 'postgres'], 'pg_dump');
$source->finish;

# The same steps give the same numbers.
my $target = Outbox::Node->launch(name => 'target');
is($target->sql(q{CREATE ROLE chief SUPERUSER LOGIN; SELECT 'chief'::regrole::oid}),
	$number, 'another role has that number here');
$target->sql('CREATE DATABASE restored');
$target->command_ok(['pg_restore', '--exit-on-error', '--dbname=restored', $dump], 'pg_restore');
$target->use_database('restored');
$target->sql(
	q{SELECT outbox_activate(); SELECT outbox_enqueue('t', '1'); SELECT saga_start('noting')});
$target->health_reports('owners', 'cannot connect', 'health says that the owner is gone');
is( $target->sql(
		q{SELECT count(*), count(oid) FROM (SELECT owner FROM saga_outbox.sinks UNION ALL
		SELECT owner FROM saga_outbox.sagas) o LEFT JOIN pg_roles ON oid = owner}),
	'2|0',
	'no role has the sink or the saga');

$target->sql(
	q{SELECT outbox_alter_sink('notes', '{"function": "note"}');
	SELECT saga_define('noting', '[{"name": "note", "action": {"sql": "note"}}]')});
$target->becomes('SELECT count(*), bool_and(who = current_user) FROM seen',
	'2|t', 'both go on for the role that takes them over');

$target->finish;
done_testing();
