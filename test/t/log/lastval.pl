# Nothing of ours changes lastval(), and our own way of drawing from a sequence never repeats a value.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(streaming => 1);
$node->add_admin('app');
$node->sql(
	q{CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY (START 7000) PRIMARY KEY); ALTER TABLE orders OWNER TO app;
	SELECT outbox_capture('orders', 'order'), undo_track('orders')});

for my $call (
	q{SELECT 1},
	q{SELECT outbox_enqueue('t', '1', dedupe_key => 'd'), outbox_enqueue('t', '1', deliver_at => now() + '1h')},
	q{SELECT undo_join(gen_random_uuid()); DELETE FROM orders},
	q{SELECT outbox_create_sink('n', 'pull')},
	q{SELECT saga_define('s', '[{"name": "a", "action": {"publish": "t"}}]'), saga_start('s')},
	q{SELECT outbox_activate()})
{
	like(
		$node->sql(qq{BEGIN; SET ROLE app; INSERT INTO orders DEFAULT VALUES RETURNING id \\gset\n$call; SELECT lastval() = :id; ROLLBACK}),
		qr/\nt\z/, "after a captured insert and: $call");
}

$node->sql('CREATE SEQUENCE probe');
$node->backup('copy');
my $standby = Outbox::Node->new('standby');
$standby->init_from_backup($node, 'copy', has_streaming => 1);
$standby->start;

# Counts on either side of the 32 values that one WAL record covers, mixed with nextval().
my $last = 0;
for my $count (1, 32, 33, 70)
{
	$node->sql('CHECKPOINT') if $count % 2;
	my @values = split /\n/,
	  $node->sql(
		"BEGIN; SELECT CASE WHEN n % 50 = 0 THEN nextval('probe') ELSE saga_outbox.next_value('probe') END FROM generate_series(1, $count) n;
		 INSERT INTO broken VALUES ('flushed'); COMMIT");
	cmp_ok($values[0], '>', $last, "$count values: none was drawn before the crash");
	is_deeply(\@values, [ $values[0] .. $values[0] + $count - 1 ], 'and they count up');
	$last = $values[-1];
	$node->crash;
}
$node->wait_for_catchup($standby);
$standby->promote;
cmp_ok($standby->sql(q{SELECT saga_outbox.next_value('probe')}), '>', $last, 'nor does a promoted standby repeat one');

$_->finish for $standby, $node;
done_testing();
