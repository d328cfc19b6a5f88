# A restored database has every message, starts held, and goes on when activated.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

# The source gets far more transaction ids than the target will have.
$node->sql(
	q{DO $$ BEGIN FOR i IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$});

$node->http_sink('t', $receiver, max_attempts => 1);
$receiver->rules({ body => 2, status => 400 });
my $first = $node->enqueue('t', 1, dedupe_key => 'once');
my $dead = $node->enqueue('t', 2, key => 'k');
$node->enqueue('t', 3, key => 'k');
my $delayed = $node->enqueue('t', -1, deliver_at => \q{now() + '1h'});
$node->sink_shows('t', 'pending, delivered, dead', '1|1|1', 'delivered, dead and blocked messages');
$node->sql(q{SELECT outbox_pause('t')});
$node->enqueue_range('t', 4, 100, q{'backlog'});
$node->http_sink('unwanted', $receiver, max_attempts => 1);
my $discarded = $node->enqueue('unwanted', 2);
$node->sink_shows('unwanted', 'dead', 1, 'and a dead letter to discard');
$node->sql("SELECT outbox_discard('unwanted', '$discarded')");
$receiver->rules;

# Its position is a gap in the dump.
my $open = $node->session;
$open->query_safe(q{BEGIN; SELECT outbox_enqueue('t', '-2')});
$node->enqueue('t', 101);

my $dump = $node->basedir . '/dump';
$node->command_ok(['pg_dump', '--format=directory', "--file=$dump", 'postgres'], 'pg_dump');
$open->quit;
my $contents = q{SELECT id, payload FROM saga_outbox.messages WHERE topic = 't' ORDER BY id;
	TABLE saga_outbox.dead_letters};
my $expected = $node->sql($contents);
$node->finish;

$node = Outbox::Node->launch(name => 'target', extension => 0);
my %ways = (serial => '--jobs=1', parallel => '--jobs=4', atomic => '--single-transaction');
for my $way (sort keys %ways)
{
	$node->sql("CREATE DATABASE $way");
	$node->command_ok(['pg_restore', '--exit-on-error', $ways{$way}, "--dbname=$way", $dump],
		"$way restore");
	is($node->use_database($way)->sql($contents),
		$expected, 'every message and dead letter is there');

	$node->alter_sink('t', url => $receiver->url($way));
	$node->sql(q{SELECT outbox_resume('t')});
	$node->enqueue('t', 102, key => 'backlog');
	$node->sink_shows('t', 'state', 'held', 'the database is held');
	is($node->sql("SELECT outbox_redrive('t', '$dead')"), 1, 'the dead letter is redriven');
	is($node->outbox_wait('t', '300ms'), 'f', 'nothing drains');
	is($receiver->count($way, 'requests'), 0, 'nothing is sent');

	$node->sql('SELECT outbox_activate()');
	$node->drain('t');
	is($receiver->accepted_set($way), "@{[ 2 .. 102 ]}", 'then just the undelivered messages are');
	is($node->enqueue('t', -3, dedupe_key => 'once'), $first, 'dedupe keys are restored');
	is($node->sql("SELECT outbox_cancel('$delayed')"), 't', 'so are delayed messages');
}

# A parallel restore can load parked messages first.  Here they are past any retention time.
my $prune = "SELECT saga_outbox.prune('infinity', 9223372036854775807)";
my $kept = "SELECT count(*) FROM saga_outbox.parked WHERE id = '$discarded'";
$node->sql('CREATE DATABASE piecemeal');
$node->use_database('piecemeal')->sql('CREATE EXTENSION saga_outbox');
for my $table (qw(parked sink_definitions))
{
	$node->command_ok(['pg_restore', '--data-only', "--table=$table", '--dbname=piecemeal', $dump],
		"$table is loaded");
	$node->sql($prune);
	is($node->sql($kept), 1, 'the record of a discarded message is not pruned');
}
$node->use_database('serial')->sql($prune);
is($node->sql($kept), 0, 'as it is in an activated database');

$node->finish;
done_testing();
