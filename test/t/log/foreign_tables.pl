# What the manual says of writes through postgres_fdw: the other server commits first, by itself.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Node->launch;
my $other = Outbox::Node->launch(name => 'other');

# The other server's commits wait for as long as the test holds a lock.
$other->sql(<<~'END');
	CREATE TABLE effects (kind text, id text);
	CREATE TABLE gate ();
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN LOCK public.gate IN SHARE MODE; RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER pass AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pass();
	CREATE UNIQUE INDEX ON effects (id) WHERE kind = 'keyed';
	END
$node->sql(<<~"END");
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '${\ $other->host}', port '${\ $other->port}', dbname 'postgres');
	CREATE USER MAPPING FOR PUBLIC SERVER other;
	CREATE FOREIGN TABLE effects (kind text, id text) SERVER other;
	CREATE FUNCTION write(request jsonb) RETURNS void LANGUAGE sql BEGIN ATOMIC
		INSERT INTO effects VALUES (request -> 'input' ->> 'kind', request ->> 'saga_id') ON CONFLICT DO NOTHING;
	END;
	SELECT saga_define('writes', '[{"name": "write", "action": {"sql": "write"}}]');
	END

my $keeper = $other->session;
$keeper->query_safe('BEGIN; LOCK gate');
$node->sql(qq{SELECT saga_start('writes', '{"kind": "$_"}')}) for qw(plain keyed);
$other->becomes(q{SELECT count(*) FROM pg_locks WHERE relation = 'gate'::regclass AND NOT granted},
	2, 'both steps are committing');
$node->crash;
$keeper->quit;
$node->becomes(q{SELECT count(*) FROM saga_outbox.sagas WHERE state = 'completed'},
	2, 'the sagas go on after a crash');
$other->becomes(q{SELECT count(*) FROM effects WHERE kind = 'plain'}, 2, 'a write is repeated');
is($other->sql(q{SELECT count(*) FROM effects WHERE kind = 'keyed'}),
	1, 'unless a unique key there drops the repeat');

$_->finish for $node, $other;
done_testing();
