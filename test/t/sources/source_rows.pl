# What a source makes of the producer's rows: messages, sagas, their order, dead letters and lag.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Managed;
use Outbox::Test;

my $managed = Outbox::Managed->launch(preload => 1, conf => ['saga_outbox.max_payload_size = 100kB']);
my $node = $managed->own_database;
$node->sql_sink('all', topics => '{*}');

sub shows ($columns, $expected, $name)
{
	return $node->becomes("SELECT $columns FROM saga_outbox.sources WHERE name = 'Shop'", $expected, $name);
}

sub handles ($topic, $expected, $name)
{
	return eventually(sub { $node->handled($topic) }, $expected, $name);
}

subtest 'messages' => sub {
	my $id = $managed->enqueue('first', 1, key => \q{U&'k\00e9'}, headers => { a => 'b' });
	my $at = $managed->sql('SELECT enqueued_at FROM saga_outbox_producer.outbox');
	$managed->sql(q{BEGIN; SELECT outbox_enqueue('first', '2'); ROLLBACK});
	$managed->feed($node, ' Shop ', batch_size => 50);
	handles('first', '1', 'a committed row is delivered, and one that was rolled back is not');
	is($node->sql("SELECT id, key, headers, enqueued_at FROM saga_outbox.messages WHERE id = '$id'"),
		qq[$id|k\xc3\xa9|{"a": "b"}|$at], 'it keeps its id, key, headers and time');
	is($node->sql(q{SELECT envelope ->> 'id' FROM handled}), $id, 'and the sink gets that id');
	$managed->empties('its row is removed');
	shows('state, pending, oldest_pending_at, taken, last_error', 'active|0||1|', 'the view counts it');

	$node->sql(q{SELECT outbox_alter_sink('all', topics => '{first,order,gaps,line,rival,stray}')});
	my $odd = q{SELECT outbox_enqueue_bytes('odd', '\x00ff'), outbox_enqueue('odd', '["\u0001\n", 1.50, "\\\\u"]')};
	my $stored = q{SELECT payload, payload_bytes FROM saga_outbox.messages WHERE topic = 'odd' ORDER BY 1};
	my $expected = $node->sql("BEGIN; $odd \\gset\n$stored; ROLLBACK");
	$managed->sql($odd);
	$node->becomes($stored, $expected, 'bytes and escapes are stored as the extension stores them');

	$id = $managed->enqueue('first', 3, deliver_at => \q{now() + interval '1 hour'}, expires_at => '2999-01-01');
	$node->becomes("SELECT outbox_cancel('$id')", 't', 'a delayed message waits here, under its id');
	$id = $managed->enqueue('first', 4, deliver_at => \q{now() + interval '300 ms'});
	$node->delivery_shows($id, 'status', 'delivered', 'and is sent under it');

	$node->enqueue('first', 5, dedupe_key => 'once');
	$managed->sql(q{SELECT outbox_enqueue('first', '6', dedupe_key => 'once'), outbox_enqueue('first', '7', dedupe_key => 'new')});
	handles('first', '1 4 5 7', 'a dedupe key counts across both databases');
};

subtest 'order' => sub {
	$managed->enqueue_range('order', 1, 400, q{'k'});
	handles('order', join(' ', 1 .. 400), 'a key keeps its order across batches');

	my ($long, $longer, $snapshot) = map { $managed->session } 1 .. 3;
	$snapshot->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$longer->query_safe(q{BEGIN; SAVEPOINT s; SELECT outbox_enqueue('gaps', '8', 'k')});
	$long->query_safe(q{BEGIN; SELECT outbox_enqueue('gaps', '6', 'k')});
	$managed->sql(q{BEGIN; SELECT outbox_enqueue('gaps', '4', 'k'); PREPARE TRANSACTION 'p'});
	$managed->enqueue('gaps', 1, key => 'k');
	handles('gaps', '1', 'open transactions delay no other');

	# Takes go on until the gaps are old enough to be dormant.
	$managed->sql(q{DO $$ BEGIN FOR i IN 1 .. 8 LOOP PERFORM outbox_enqueue('noise', '0'), pg_sleep(0.05); COMMIT; END LOOP; END $$});
	$managed->sql(q{COMMIT PREPARED 'p'; SELECT outbox_enqueue('gaps', '5', 'k')});
	handles('gaps', '1 4 5', 'a row that commits late comes before one that was enqueued afterwards');
	$long->query_safe(q{COMMIT; SELECT outbox_enqueue('gaps', '7', 'k')});
	handles('gaps', '1 4 5 6 7', 'also if its transaction was not a prepared one');
	$longer->query_safe('COMMIT');
	handles('gaps', '1 4 5 6 7 8', 'and need no later row to be found');
	$_->quit for $long, $longer, $snapshot;

	$managed->sql(q{ALTER SEQUENCE saga_outbox_producer.positions RESTART; SELECT outbox_enqueue('stray', '1')});
	handles('stray', '1', 'a row is found after the sequence has been set back');
	$managed->sql(q{SELECT setval('saga_outbox_producer.positions', 100000)});
};

subtest 'sagas' => sub {
	$node->define(pay => [sql_step('a'), signal_step('paid'), sql_step('b')]);
	my $id = $managed->sql(q{SELECT id FROM saga_start('pay') id, saga_signal(id, 'paid', '{"by": "card"}')});
	$node->becomes("SELECT state, results -> 'paid' FROM saga_outbox.sagas WHERE id = '$id'",
		'completed|{"by": "card"}', 'a saga is started under its id, and signalled in the same transaction');

	my $first = $node->sql(q{SELECT saga_start('pay', key => 'order-1')});
	$managed->sql(q{SELECT saga_signal(saga_start('pay', key => 'order-1'), 'paid')});
	is($node->saga_wait($first), 'completed', 'a signal reaches the saga that had the key here');
	is($node->sql('SELECT count(*) FROM saga_outbox.sagas'), 2, 'and no second one starts');

	# The dead letter makes the starts before it be rolled back and repeated.
	my $locked = q{saga_start('pay', lock => 'till')};
	my ($one, $two, $dead) = split /\|/, $managed->sql("SELECT $locked, $locked, saga_start('undefined')");
	$node->becomes("SELECT waiting_for FROM saga_outbox.sagas WHERE id = '$two'", $one, 'sagas with one lock take turns');
	$managed->call('saga_signal', $_, 'paid') for $two, $one;
	$id = $managed->sql("SELECT id FROM $locked id, saga_signal(id, 'paid')");
	$node->becomes("SELECT state FROM saga_outbox.sagas WHERE id = '$id'", 'completed', 'and leave the lock free');
	$node->call('outbox_discard_source', 'shop', $dead);
};

subtest 'dead letters' => sub {
	$node->sink('alerts', 'pull', topics => '{saga_outbox.alert.*}');
	my ($saga, $large) = split /\|/, $managed->sql(
		q{SELECT id, outbox_enqueue('line', '1', 'k'), outbox_enqueue('line', to_jsonb(repeat('x', 200000)), 'k'),
			outbox_enqueue('line', '3', 'k'), outbox_enqueue('line', '4', 'other'), saga_signal(id, 'go')
		  FROM saga_start('later') id}) =~ s/\|[^|]*//r;
	handles('line', '1 4', 'the rest of the batch goes on, except for what is behind a dead letter');
	$managed->enqueue('line', 5, key => 'k');
	shows('state, dead, waiting', 'active|2|3', 'later rows of the key wait too');
	is($node->sql(q{SELECT kind, topic, left(last_error, 23) FROM saga_outbox.source_dead_letters WHERE status = 'dead' ORDER BY place}),
		qq{saga|later|saga "later" is not def\nmessage|line|payload is larger than }, 'each says why');
	$managed->empties('none stays in the other database');
	$node->health_reports('source_dead_letters', 'has 2 dead letter', 'health reports them');
	like($node->sql('SELECT saga_outbox.metrics()'), qr/^saga_outbox_source_dead_letters\{source="Shop"\} 2$/m, 'and so do the metrics');
	$node->becomes(q{SELECT DISTINCT payload ->> 'source' FROM saga_outbox.messages WHERE topic = 'saga_outbox.alert.source_dead_letter'},
		'Shop', 'and an alert');
	$node->refuses(q{SELECT outbox_drop_source('shop')}, qr/has 5 row/, 'a drop would lose them');

	$node->define(later => [signal_step('go')]);
	is($node->call('outbox_retry_source', 'shop'), 2, 'both are tried again');
	$node->becomes("SELECT state FROM saga_outbox.sagas WHERE id = '$saga'", 'completed', 'the saga starts, and gets its signal');
	shows('dead, waiting', '1|2', 'the large message fails again');
	is($node->call('outbox_discard_source', 'shop', $large), 1, 'it is given up');
	handles('line', '1 4 3 5', 'and its key goes on in order');

	$managed->sql(
		q{INSERT INTO saga_outbox_producer.outbox (id, kind, topic, key, body) VALUES
		  (gen_random_uuid(), 'j', 'line', 'bad', '1, "x": 2'), (gen_random_uuid(), 'j', 'line', 'bad', '\xff'),
		  (gen_random_uuid(), 'j', 'saga_outbox.call.1', NULL, '1'), (gen_random_uuid(), '?', 'line', NULL, NULL)});
	shows('state, dead, waiting', 'active|3|1', 'rows that were written by hand are checked too');
	is($node->sql(q{SELECT outbox_redact(key => 'bad')}), 2, 'erasure reaches them');

	my $rival = $node->session;
	$rival->query_safe(q{BEGIN; SELECT outbox_enqueue('rival', '0', dedupe_key => 'd')});
	$managed->sql(q{SELECT outbox_enqueue('rival', '2', 'k', dedupe_key => 'd'), outbox_enqueue('rival', '3', 'k'), outbox_enqueue('rival', '1')});
	handles('rival', '1', 'a row that needs the lock of an open transaction delays only its own key');
	$rival->query_safe('ROLLBACK');
	$rival->quit;
	handles('rival', '1 2 3', 'and comes by itself afterwards');
};

subtest 'holds and lag' => sub {
	$node->sql('SELECT outbox_hold()');
	$node->sync;
	$managed->enqueue_range('first', 10, 12, q{'k'});
	shows('state, pending, oldest_pending_at IS NOT NULL', 'held|3|t', 'a held database takes nothing, and shows the lag');
	$node->reconfigure('saga_outbox.backlog_alert_after', '1ms');
	$node->health_reports('source_backlog', 'has 3 row', 'health shows it');
	like($node->sql('SELECT saga_outbox.metrics()'), qr/^saga_outbox_source_pending_rows\{source="Shop"\} 3$/m, 'the metrics do');
	like($node->sql('SELECT saga_outbox.report()'), qr{<bdi>Shop</bdi>.*?"Backlog">3<}, 'and the report does');
	$node->sql('SELECT outbox_activate()');
	handles('first', '1 4 5 7 10 11 12', 'it goes on when it is activated');
	shows('state, pending', 'active|0', 'and has no lag');
};

subtest 'a start that comes again' => sub {
	$managed->empties('nothing is waiting');
	my $id = $managed->keep_rows(q{SELECT saga_start('pay', key => 'old')});
	my $sagas = "SELECT count(*) FROM saga_outbox.sagas WHERE id = '$id'";
	$managed->call('saga_signal', $id, 'paid');
	$node->becomes("$sagas AND state = 'completed'", 1, 'a saga has run');
	$managed->empties('and its rows are gone');
	$node->sql('SELECT saga_outbox.prune_sagas(now(), NULL)');
	is($node->sql($sagas), 0, 'retention leaves only its key');
	$managed->lose_removal;
	$managed->empties('its row is taken again');
	is($node->sql($sagas), 0, 'and starts nothing');
};

subtest 'options' => sub {
	my %refusals = (
		q{'SHOP', 'postgres', '{"conninfo": "host=127.0.0.1"}'} => 'already exists',
		q{'x', 'mysql', '{}'} => 'postgres',
		q{'x', 'postgres', '{}'} => '"conninfo" is required',
		q{'x', 'postgres', '{"conninfo": "host=127.0.0.1", "batchsize": 1}'} => 'nearest valid option is "batch_size"',
		q{'x', 'postgres', '{"conninfo": "host=127.0.0.1", "network": "public"}'} => 'public',
		q{' ', 'postgres', '{}'} => 'invalid source name');
	$node->refuses("SELECT outbox_create_source($_)", qr/$refusals{$_}/, $refusals{$_}) for sort keys %refusals;

	$node->add_admin('boss');
	$node->refuses(q{SET ROLE boss; SELECT outbox_create_source('x', 'postgres', '{"conninfo": "host=127.0.0.1"}')},
		qr/only a superuser .* without a password/, "an admin cannot use the server's identity");
	$node->sql(q{SET ROLE boss; SELECT outbox_alter_source('shop', '{"Password": "wrong"}')});
	shows(q{state, last_error ~ 'password authentication failed', options}, 'down|t|{"batch_size": 50}',
		'a source that cannot connect says why, and shows no secret');
	$node->health_reports('source', 'is down', 'health reports it');
	$node->call('outbox_alter_source', 'shop', { password => 'hunter2' });
	shows('state, last_error', 'active|', 'and it recovers');

	$node->sql(q{SELECT outbox_drop_source('shop', force => true)});
	$managed->becomes(q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'shop'}, 0, 'a dropped source closes its connections');
};

$managed->finish;
done_testing();
