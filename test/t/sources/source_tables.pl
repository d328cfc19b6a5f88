# Sources on outbox tables of users' own, as docs/source-tables.md has them, and several at once.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Managed;
use Outbox::Test;

my $managed = Outbox::Managed->launch(preload => 1);
my $node = $managed->own_database;

sub there ($query) { return $managed->sql("SET ROLE shop; $query"); }

sub shows ($source, $columns, $expected, $name)
{
	return $node->becomes("SELECT $columns FROM saga_outbox.sources WHERE name = '$source'", $expected, $name);
}

sub has ($topic, $columns, $expected, $name)
{
	return $node->becomes(
		"SELECT $columns FROM saga_outbox.messages m JOIN saga_outbox.log_by_id l USING (id) WHERE m.topic LIKE '$topic'
		 ORDER BY saga_outbox.slot_position(l.slot)", $expected, $name);
}

my ($plain, $plain_source, $debezium_source, $add_order, $name_order) = manual_blocks(
	'source-tables', 'sql',
	'host=db.example dbname=shop user=shop' => $managed->conninfo,
	'"..."' => '"hunter2"');

subtest 'a hand-written table' => sub {
	there($plain);
	there(q{INSERT INTO outbox (topic, key, payload, sent_at) VALUES ('a', 'k', '0', now()), ('a', 'k', '1', NULL)});
	my $late = $managed->session;
	$late->query_safe(q{BEGIN; INSERT INTO outbox (topic, key, payload) VALUES ('a', 'other', '3')});
	there(q{INSERT INTO outbox (topic, key, payload) VALUES ('a', 'k', '2')});
	$node->sql($plain_source);
	has('a', 'payload', "1\n2", 'the rows that have not been sent are taken');
	$late->query_safe('COMMIT');
	$late->quit;
	has('a', q{payload, m.key, m.headers ->> 'legacy-id'}, "1|k|2\n2|k|4\n3|other|3", 'also one that commits late, each with its old id');
	$managed->becomes('SELECT count(sent_at) FROM outbox', 4, 'they are marked');

	there(q{TRUNCATE outbox RESTART IDENTITY; INSERT INTO outbox (topic, key, payload) VALUES ('', NULL, '0'), ('a', 'k', '1')});
	$node->becomes(q{SELECT count(DISTINCT id) FROM saga_outbox.messages WHERE topic = 'a'}, 4, 'a number that is used again is a new message');
	shows('legacy', 'state, taken, dead', 'active|4|1', 'a row with no topic is a dead letter');
};

subtest "Debezium's table" => sub {
	my $id = '00000000-0000-4000-8000-00000000000';
	there('CREATE TABLE outboxevent (id uuid NOT NULL, aggregatetype varchar(255) NOT NULL, aggregateid varchar(255) NOT NULL,
		type varchar(255) NOT NULL, payload jsonb)');
	$node->sql($debezium_source);
	shows('events', q{state, last_error ~ 'do not tell the order'}, 'misconfigured|t', 'it is refused while nothing tells the order');
	$node->sql('SELECT outbox_hold()');
	$managed->append_conf('postgresql.conf', 'track_commit_timestamp = on');
	$managed->restart;

	# The later transaction has the lower id, and its last row has the first place in the table.
	my $event = sub ($n, $payload) { "INSERT INTO outboxevent VALUES ('$id$n', 'Order', '42', 'Paid', $payload);" };
	there($event->(0, 'NULL'));
	my $later = $managed->session;
	there('DELETE FROM outboxevent');
	$later->query_safe('BEGIN; SELECT pg_current_xact_id()');
	there($event->(9, q{'{"n": 1}'}));
	$later->query_safe('SAVEPOINT s;' . $event->(5, q{'2'}) . 'RELEASE s');
	there('VACUUM outboxevent');
	$later->query_safe($event->(1, 'NULL') . 'COMMIT');
	$later->quit;
	$node->sql(q{SELECT outbox_activate(), outbox_alter_source('events', '{"layout": " Debezium", "batch_size": 2}')});
	has('outbox.event.Order', q{id, m.key, payload, m.headers ->> 'id' = id::text},
		qq[${id}9|42|{"n": 1}|t\n${id}5|42|2|t\n${id}1|42|null|t],
		"the unchanged table is taken in the order of commits, with the router's topics, keys, ids and header");
	$managed->becomes('SELECT count(*) FROM outboxevent', 0, 'the rows are deleted');

	there($add_order);
	$node->sql($name_order);
	there($event->(9, q{'{"n": 1}'}) . $event->(1, q{'2'}));
	$node->becomes(q{SELECT id, last_error FROM saga_outbox.dead_letters WHERE source = 'events'},
		"${id}1|another message has the id ${id}1", 'an id that comes again with another payload is a dead letter');
	is($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE topic = 'outbox.event.Order'}), 3, 'and a repeat is dropped');

	$managed->becomes('SELECT count(*) FROM outboxevent', 0, 'both rows leave the table');
	$node->sql("SELECT outbox_discard_source('events', '${id}1')");
	there('BEGIN;' . $event->(7, q{'3'}) . $event->(7, q{'3'}) . 'COMMIT');
	$managed->becomes('SELECT count(*) FROM outboxevent', 0, 'and so do two with one new id in one batch');
	is($node->sql("SELECT count(*) FROM saga_outbox.messages WHERE id = '${id}7'"), 1, 'which make one message');
};

subtest 'odd names and types' => sub {
	there(q{CREATE SCHEMA "My App"; CREATE TYPE "My App".status AS ENUM ('it''s new', 'done');
		CREATE TABLE "My App"."Events" ("Code" text PRIMARY KEY, "createdAt" timestamp, "select" text, meta json, "x""; --" "My App".status);
		INSERT INTO "My App"."Events" VALUES (E'a",\\\\', '2020-01-02', E'{"b":1,\n"a":2}', '{"h": "1"}', 'it''s new'),
			('NULL', '2020-01-01', '1', 'null', 'it''s new'), ('c', '2020-01-03', 'not json', NULL, 'it''s new');
		CREATE TABLE blobs (id int PRIMARY KEY, data bytea, done boolean);
		INSERT INTO blobs SELECT n, convert_to(repeat('x', CASE WHEN n < 12 THEN 900000 ELSE 1 END), 'UTF8') FROM generate_series(1, 300) n});
	my %columns = (id => 'code', order => 'createdAt', created_at => 'createdAt', topic => undef, key => undef,
		payload => 'select', headers => 'meta', sent => 'x"; --');
	$managed->feed($node, "o'dd", table => '"My App"."Events"', columns => \%columns, topic_prefix => q{it's},
		pending_value => q{it's new}, sent_value => 'done');
	has(q{it''s}, q{convert_from(body, 'UTF8'), m.headers ->> 'h', m.enqueued_at::date},
		qq[1||2020-01-01\n{"a": 2, "b": 1}|1|2020-01-02], 'names and values stay text, and JSON is sent as jsonb prints it');
	$managed->becomes(q{SELECT count(*) FROM "My App"."Events" WHERE "x""; --" = 'done'}, 3, 'a status is set');
	is($node->sql(q{SELECT convert_from(payload_bytes, 'UTF8') FROM saga_outbox.source_dead_letters WHERE source = 'o''dd'}),
		'not json', 'text that is no JSON is a dead letter');

	$managed->feed($node, 'blobs', table => 'blobs', topic_prefix => 'blob',
		columns => { topic => undef, key => undef, payload => 'data', sent => 'done' });
	$managed->becomes('SELECT count(*) FROM blobs WHERE done', 300, 'a flag is set');
	is($node->sql(q{SELECT count(*), sum(length(payload_bytes)) FROM saga_outbox.messages WHERE topic = 'blob'}),
		'300|9900289', 'bytes are sent as bytes');
	is($managed->sql('SELECT count(*) FROM blobs WHERE xmin = (SELECT xmin FROM blobs WHERE id = 1)'), 5, 'a batch ends at 4 MB');
};

subtest 'mistakes' => sub {
	there('CREATE TABLE loose (id int, topic text, key text, payload json)');
	my %mistakes = (
		'does not exist there' => [table => 'absent'],
		'has no column "body"' => [table => 'loose', columns => { payload => 'body' }],
		'must be unique and not null' => [table => 'loose']);
	for my $error (sort keys %mistakes)
	{
		$managed->feed($node, $error, @{ $mistakes{$error} });
		shows($error, 'state, position(name IN last_error) > 0', 'misconfigured|t', $error);
	}
	there('ALTER TABLE loose ADD PRIMARY KEY (id)');
	shows('must be unique and not null', 'state', 'active', 'a source goes on by itself once the table is right');

	there(q{CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '%', OLD.payload; END $$;
		CREATE TRIGGER tell BEFORE DELETE ON loose FOR EACH ROW EXECUTE FUNCTION tell();
		INSERT INTO loose VALUES (1, 'loose', NULL, '"secret"')});
	shows('must be unique and not null', q{state, taken, last_error ~ 'P0001', last_error ~ 'secret'}, 'down|1|t|f',
		'a row that cannot be removed is taken once, and the error quotes no payload');
	there(q{CREATE OR REPLACE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'});
	shows('must be unique and not null', q{state, taken, last_error ~ 'trigger or rule'}, 'down|1|t', 'so is one that a trigger quietly keeps');

	my $create = q{SELECT outbox_create_source('x', 'postgres', '{"conninfo": "host=127.0.0.1", %s}')};
	$node->refuses(sprintf($create, '"table": "t", "columns": {"paylod": "p"}'), qr/nearest valid option is "payload"/, 'an unknown role');
	$node->refuses(sprintf($create, '"columns": {}'), qr/"table" is required/, 'columns with no table');
	$node->refuses(sprintf($create, '"table": "t; DROP TABLE t"'), qr/invalid name/, 'a statement for a name');
};

subtest 'shards' => sub {
	$managed->feed($node, 'north');
	$managed->sql('CREATE DATABASE south');
	$managed->use_database('south')->feed($node, 'south');
	shows('south', q{state, last_error ~ 'install.sql'}, 'misconfigured|t', 'a shard that lacks the SQL says so');
	$managed->install_producer;
	$managed->enqueue('shard', 1);
	has('shard', 'payload', 1, 'and is taken from once it has it');

	my $lock = $managed->session;
	$lock->query_safe(q{BEGIN; LOCK saga_outbox_producer.outbox; SELECT outbox_enqueue('shard', '3')});
	$managed->becomes(q{SELECT count(*) > 0 FROM pg_locks WHERE NOT granted}, 't', 'its source waits for a lock');
	$managed->use_database('postgres')->enqueue('shard', 2);
	has('shard', 'payload', "1\n2", 'which delays no other source');
	$lock->query_safe('COMMIT');
	$lock->quit;
	has('shard', 'payload', "1\n2\n3", 'both feed one log');

	$managed->enqueue_range('bulk', 1, 2000);
	$managed->becomes(q{SELECT vacuum_count > 0 FROM pg_stat_all_tables WHERE relid = 'saga_outbox_producer.outbox'::regclass},
		't', "the source vacuums the producer's table");
};

# Another database of that server, with the producer's SQL.
sub add_shard ($name, $how = '')
{
	$managed->use_database('postgres')->sql("CREATE DATABASE $name $how");
	return $managed->use_database($name)->install_producer;
}

subtest 'a shard that is split' => sub {
	add_shard('east');
	$managed->feed($node, 'east');
	shows('east', 'state', 'active', 'a shard has its source');
	$node->call('outbox_alter_source', 'east', { password => 'wrong' });
	shows('east', 'state', 'down', 'which falls behind');
	$managed->enqueue_range('split', 1, 2, q{'k'});
	add_shard('west', 'TEMPLATE east');
	$managed->feed($node, 'west', take_over => 'true');
	$managed->empties("its copy's source takes the rows that were waiting");
	$node->call('outbox_alter_source', 'east', { password => 'hunter2' });
	$managed->use_database('east')->empties('and so does its own');
	is($node->sql(q{SELECT count(*) FROM saga_outbox.log WHERE topic = 'split'}), 2, 'each is in the log once');

	$node->sql(q{CREATE FUNCTION reject(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$});
	$node->sql_sink('twice', function => 'reject', max_attempts => 1);
	$managed->sql(q{BEGIN; SELECT outbox_enqueue('twice', '1');
		INSERT INTO saga_outbox_producer.outbox (id, kind, topic, body) SELECT id, kind, topic, body FROM saga_outbox_producer.outbox;
		SELECT outbox_enqueue('twice', '2'); COMMIT});
	$node->becomes(q{SELECT payload FROM saga_outbox.dead_letters WHERE sink = 'twice' ORDER BY 1}, "1\n2", 'a row that was copied by hand is parked once');
	$node->sync;
	is($node->sql(q{SELECT ok FROM saga_outbox.health WHERE check_name = 'missing_messages'}), 't', 'and does not count as lost');
};

subtest 'encodings' => sub {
	my ($e, $euro) = map { "convert_from('\\x$_', 'UTF8')" } qw(c3a9 e282ac);
	$node->sql('CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1');
	$node->use_database('latin')->sql('CREATE EXTENSION saga_outbox');
	add_shard('windows', 'TEMPLATE template0 ENCODING WIN1252');
	$managed->feed($node, 'latin');
	$managed->sql("SELECT outbox_enqueue('t' || c, to_jsonb(c), c, jsonb_build_object('h', c)) FROM unnest(ARRAY[$euro, $e]) c");
	has('t%', "m.topic = 't' || $e, m.key = $e, m.headers ->> 'h' = $e, body", 't|t|t|\x22c3a922', 'text is converted, and payloads are in UTF-8');
	$node->becomes(q{SELECT last_error ~ 'no equivalent', payload_bytes FROM saga_outbox.source_dead_letters}, 't|\x22e282ac22',
		'text that this database cannot hold is a dead letter');
	$managed->refuses("SELECT $_", qr/no equivalent/, "what a source could not read is refused: $_")
	  for q{saga_start(E'\x81')}, q{saga_signal(gen_random_uuid(), E'\x81')};

	add_shard('raw', 'TEMPLATE template0 ENCODING SQL_ASCII');
	there(q{CREATE TABLE outbox (id int PRIMARY KEY, topic text, key text, payload json);
		INSERT INTO outbox VALUES (1, 'raw', E'\xff', '1'), (2, 'raw', NULL, E'"\xff"'), (3, 'raw', NULL, E'"\xc3\xa9"')});
	$managed->feed($node, 'raw', table => 'outbox');
	shows('raw', 'state, taken, dead', 'active|1|2', 'bytes that are no text fail only their own rows');
};

$managed->finish;
done_testing();
