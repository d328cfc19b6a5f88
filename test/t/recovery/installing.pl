# CREATE EXTENSION and pg_dump as frameworks and databases' owners run them.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(
	preload => 0,
	extension => 0,
	conf => ["shared_preload_libraries = 'plpgsql'"]);
my $create = 'CREATE EXTENSION saga_outbox';

my (undef, undef, $said) = $node->psql('postgres', "BEGIN; $create; ROLLBACK");
like($said, qr/WARNING: .*not preloaded.*shared_preload_libraries = 'plpgsql, saga_outbox'/s,
	'without preloading, CREATE EXTENSION gives the line to add');
$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'plpgsql, saga_outbox'});
$node->restart;
(undef, undef, $said) = $node->psql('postgres', "BEGIN; $create; ROLLBACK");
is($said, '', 'with that line it says nothing');

$node->sql('CREATE ROLE keeper LOGIN; CREATE ROLE stranger LOGIN');
my $schema = 'BEGIN; CREATE SCHEMA saga_outbox';
$node->refuses("$schema AUTHORIZATION keeper; $create", qr/not a superuser/, "another role's schema is refused");
$node->refuses("$schema; CREATE DOMAIN saga_outbox.d int; $create", qr/not empty/, 'so is one with anything in it');
$node->refuses("$schema; GRANT CREATE ON SCHEMA saga_outbox TO keeper; $create SCHEMA saga_outbox",
	qr/other roles can create/, 'or one that must be kept, and that others can write to');

for my $where ('', 'SCHEMA saga_outbox')
{
	$node->use_database('postgres')->sql('DROP DATABASE IF EXISTS shop; CREATE DATABASE shop OWNER keeper');
	$node->use_database('shop')->sql(
		"$schema; GRANT USAGE ON SCHEMA saga_outbox TO stranger; $create $where;
		ALTER DATABASE shop SET search_path = public, saga_outbox; COMMIT");
	$node->load('steps.sql');
	$node->ends($node->run_steps([sql_step('a')]), 'completed: a:succeeded', "an empty schema is taken $where");
	is($node->sql(q{SELECT has_schema_privilege('stranger', 'saga_outbox', 'USAGE')}), 'f', 'without its grants');
}

$node->use_database('postgres')->sql('CREATE DATABASE kept OWNER keeper; CREATE DATABASE restored');
$node->use_database('kept')->sql($create);
$node->sink('queue', 'pull');
$node->enqueue('queue', 1);
my $dump = $node->basedir . '/dump';
my @pg_dump = ('pg_dump', '--username=keeper', '--format=custom', "--file=$dump", 'kept');
$node->command_ok([@pg_dump, '--schema-only'], "the database's owner dumps the schema with no grant");
$node->command_fails_like(\@pg_dump, qr/permission denied for table/, 'but not the data');
$node->sql(q{SELECT saga_outbox.grant_access('keeper', 'admin')});
$node->command_fails_like(\@pg_dump, qr/permission denied for table/, 'nor as an admin, who must not read secrets');
$node->sql(q{SELECT saga_outbox.grant_access('keeper', 'backup')});
$node->command_ok(\@pg_dump, 'the level "backup" allows that');
$node->command_ok(['pg_restore', '--exit-on-error', '--dbname=restored', $dump], 'and the dump is restored');
is($node->use_database('restored')->sql('SELECT name, pending FROM saga_outbox.sinks'), 'queue|1', 'with the data');

$node->use_database('kept')->sql(q{SELECT saga_outbox.revoke_access('keeper')});
$node->command_fails_like(\@pg_dump, qr/permission denied for table/, 'the level can be revoked');
$node->command_ok([@pg_dump, '--schema-only'], 'which leaves the dump of the schema');

$node->finish;
done_testing();
