# TRUNCATE ignores snapshots, and segments' positions overlap; neither may lose a message.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('t', $receiver);

sub segment_of
{
	my ($payload) = @_;
	return $node->sql(join ' UNION ALL ', map { "SELECT $_ FROM saga_outbox.log_$_ WHERE body = '$payload'" } 0 .. 7);
}

$node->enqueue('t', 1);
$node->drain('t');
my $reader = $node->background_psql('postgres', on_error_stop => 0);
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

# This one has the lowest open position, and keeps the first segment locked.
$node->sql(q{BEGIN; SELECT outbox_enqueue('t', '2'); PREPARE TRANSACTION 'late'});
$node->reconfigure('saga_outbox.retention', '100ms');
my $payload = 2;
wait_until('producers have moved on', sub { $node->enqueue('t', ++$payload); segment_of($payload) ne '0' });
eventually(sub { segment_of($payload) }, '', 'a later segment is truncated past an open transaction');
is(segment_of(1), '0', 'the segment that it wrote to is not');

# Its row is old enough to expire the moment it appears, so only its ordinal protects it.
$node->sql(q{SELECT pg_terminate_backend(} . $node->await_worker('dispatcher') . q{); COMMIT PREPARED 'late'});
$receiver->gets('t', join(' ', 1 .. $payload), 'the late commit is delivered');
eventually(sub { segment_of(1) }, '', 'and then its segment is truncated');
is($receiver->count('t', 'requests'), $payload, 'expired chunks cause no repeat');

$reader->query('SELECT count(*) FROM outbox_read()');
like($reader->{stderr}, qr/the cursor has expired/, 'a reader with an older snapshot gets an error, not a hole');
$reader->quit;

$node->becomes('SELECT count(*) FROM saga_outbox.batches', 1, 'only the boundary chunk is kept');
is($node->sql('SELECT count(*) FROM outbox_read(outbox_last_cursor())'), 0, 'the last cursor never expires');
$node->restart;
$node->enqueue('t', ++$payload);
$receiver->gets('t', join(' ', 1 .. $payload), 'which is enough to go on from');

$node->finish;
done_testing();
