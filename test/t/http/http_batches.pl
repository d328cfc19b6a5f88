# Batches keep each key's order, stay within their limits, and fall apart when they fail.

use strict;
use warnings;
use experimental 'signatures';

use List::Util qw(max uniq);
use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

sub batch_sink ($name, %options)
{
	return $node->http_sink($name, $receiver, format => 'batch', %options);
}

sub sizes ($sink)
{
	return map { scalar @$_ } $receiver->batches($sink);
}

# The accepted payloads of each key, in order of arrival.
sub by_key ($sink)
{
	my %payloads;
	push @{ $payloads{ $_->{key} } }, $_->{payload} for map { @$_ } $receiver->batches($sink);
	return \%payloads;
}

sub spread ($keys, @payloads)
{
	my %payloads;
	push @{ $payloads{ $_ % $keys } }, $_ for @payloads;
	return \%payloads;
}

batch_sink('many', batch_size => 30);
$receiver->rules({ jitter => 10 });
$node->enqueue_range('many', 1000 * $_ + 1, 1000 * $_ + 1000, 'n % 37') for 0 .. 4;
$node->drain('many');
is_deeply(by_key('many'), spread(37, 1 .. 5000), 'each message once, in the order of its key');
is(max(sizes('many')), 30, 'batches fill up to batch_size');
my @ids = map { $_->{id} } $receiver->requests('many');
is(scalar uniq(@ids), scalar @ids, 'each has an id of its own');

batch_sink('hot');
$node->enqueue_range('hot', 1, 1000, 0);
$node->drain('hot');
is_deeply(by_key('hot'), spread(1, 1 .. 1000), 'a hot key is in order');
is(join(' ', sizes('hot')), join(' ', (100) x 10), 'and goes in full batches');
is($receiver->count('hot', 'peak'), 1, 'one at a time');

$node->enqueue('hot', 0, key => 'k', headers => { 'X-Own' => 1 });
$node->drain('hot');
is_deeply([grep { /^(outbox-|x-own)/ } keys %{ ($receiver->requests('hot'))[-1]{headers} }],
	[], 'a lone message goes at once, with no headers of its own');

for my $status (400, 500, 502)
{
	my $sink = "poisoned_$status";
	batch_sink($sink, max_attempts => 1);
	$receiver->rules({ has => '"payload": 25}', status => $status });
	$node->enqueue_range($sink, 1, 50, 'n % 10');
	$node->sink_shows($sink, 'state, delivered, dead, pending',
		'active|47|1|2', "$status: only the poisoned message is charged");
	is_deeply(
		by_key($sink),
		spread(10, grep { $_ % 10 != 5 || $_ < 25 } 1 .. 50),
		'it holds its key');
	$receiver->rules;
	$node->sql("SELECT outbox_redrive('$sink', everything => true)");
	$node->drain($sink);
	is_deeply(by_key($sink), spread(10, 1 .. 50), 'which goes on in order');
}

batch_sink('outage', max_attempts => 1);
$receiver->command('down');
$node->enqueue_range('outage', 1, 1000, 'n % 20');
$node->sink_shows('outage', 'state', 'down', 'an outage');
$receiver->rules({ status => 429, headers => { 'retry-after' => 1 }, times => 1 });
$receiver->command('up');
$node->drain('outage');
is_deeply(by_key('outage'), spread(20, 1 .. 1000), 'costs no attempt, and nor does a 429');
is(max(sizes('outage')), 100, 'batches are whole afterwards');

batch_sink('flaky', batch_size => 10);
$receiver->rules({ status => 500, chance => 0.1 }, { status => 503, chance => 0.05 });
$node->enqueue_range('flaky', 1, 600, 'n % 13');
$node->drain('flaky');
is_deeply(by_key('flaky'), spread(13, 1 .. 600), 'order survives random failures');

$receiver->rules;
batch_sink('expiring');
$node->sql(
	q{SELECT outbox_pause('expiring');
	  SELECT outbox_enqueue('expiring', to_jsonb(n), key => '0',
		expires_at => CASE n WHEN 2 THEN now() + '50ms' END) FROM generate_series(1, 3) n});
$node->becomes(q{SELECT max(expires_at) < now() FROM saga_outbox.messages}, 't', 'one expires');
$node->sql(q{SELECT outbox_resume('expiring')});
$node->drain('expiring');
is_deeply(by_key('expiring'), spread(1, 1, 3), 'and does not ride along');

# Decoding megabytes in Perl is slow, so these are only measured.
batch_sink('large');
$node->sql(
	q{SELECT outbox_enqueue_bytes('large', repeat('x', size)::bytea, key => 'k')
	  FROM unnest('{300000, 300000, 300000, 800000, 1}'::int[]) size});
$node->drain('large');
is(join(' ', map { int(length($_->{body}) / 100_000) } $receiver->requests('large')),
	'8 4 10 0', 'a batch has up to a million bytes as sent, and a larger message goes alone');

$node->finish;
done_testing();
