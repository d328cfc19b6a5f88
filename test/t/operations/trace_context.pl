# A traceparent header reaches everything that its message or saga leads to.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my $listener = Outbox::Listener->new($node, 'heard');
my @kinds = qw(payload envelope batch cloudevents cloudevents_binary cloudevents_batch);

$node->sql(
	q{CREATE TABLE seen (place text, trace text);
	  CREATE FUNCTION here(e jsonb) RETURNS jsonb LANGUAGE sql AS $$
		INSERT INTO seen VALUES (concat('sql ', e ->> 'topic', e ->> 'op'), e #>> '{headers,traceparent}');
		SELECT '{"decision": "commit"}'::jsonb $$;
	  CREATE FUNCTION there(e jsonb) RETURNS jsonb LANGUAGE sql AS $$
		INSERT INTO seen VALUES (concat('postgres ', e ->> 'topic', e ->> 'op'), e #>> '{headers,traceparent}');
		SELECT '{"decision": "commit"}'::jsonb $$});
$node->http_sink($_, $receiver, format => $_, topics => '{t}') for @kinds;
$node->http_sink('web', $receiver, topics => '{}');
$node->sink('here', 'sql', function => 'here', topics => '{t}');
$node->sink('there', 'postgres', conninfo => $node->connstr('postgres'), function => 'there', topics => '{t}');
$node->sink('live', 'notify', channel => 'heard', topics => '{t}');
$node->sink('queue', 'pull', topics => '{t}');
$receiver->rules({ path => '/web/step', text => '{"decision": "commit"}' });

my %targets = (
	sql => { sql => 'here' },
	http => { sink => 'web', path => '/step' },
	postgres => { sink => 'there', function => 'there' },
	publish => { publish => 'step' },
	child => { saga => 'child' });
$node->define('child', [{ name => 'a', action => { publish => 'child' } }]);

my $traces = 0;
sub new_trace () { return sprintf '00-%032x-00f067aa0ba902b7-01', ++$traces; }

sub requests_with ($path, $trace)
{
	return grep { ($_->{headers}{traceparent} // '') eq $trace } $receiver->requests($path);
}

# Where steps with this trace have arrived, and for which operations.
sub steps_with ($trace)
{
	my @posted = map { 'http ' . decode_json($_->{body})->{op} } requests_with('web/step', $trace);
	my @others = split /\n/, $node->sql(
		"SELECT place FROM seen WHERE trace = '$trace' AND place !~ ' t\$' UNION ALL
		 SELECT CASE topic WHEN 'child' THEN topic ELSE 'publish ' || (payload ->> 'op') END
		 FROM saga_outbox.messages WHERE topic IN ('step', 'child') AND headers ->> 'traceparent' = '$trace'");
	return join ', ', sort @posted, @others;
}

sub reaches_every_sink ($trace, $source)
{
	my $pulled;
	wait_until(
		'it can be leased',
		sub {
			$pulled = $node->sql(
				q{SELECT headers ->> 'traceparent', outbox_ack('queue', ARRAY[id]) FROM outbox_lease('queue')});
		});
	$node->drain($_) for @kinds, qw(here there);

	my %last = map { $_ => ($receiver->requests($_))[-1] } @kinds;
	my %found = (
		(map { $_ => $last{$_}{headers}{traceparent} } grep { !/batch/ } @kinds),
		batch => decode_json($last{batch}{body})->[0]{headers}{traceparent},
		cloudevents_batch => decode_json($last{cloudevents_batch}{body})->[0]{traceparent},
		notify => ($listener->take(1))[0]{headers}{traceparent},
		pull => $pulled =~ s/\|1$//r,
		map { $_ => $node->sql("SELECT max(trace) FROM seen WHERE place = '$_ t'") } qw(sql postgres));
	return is_deeply(\%found, { map { $_ => $trace } keys %found }, "from $source to every sink");
}

my $trace = new_trace();
$node->enqueue('t', 1, headers => { traceparent => $trace });
reaches_every_sink($trace, 'outbox_enqueue');

$trace = new_trace();
$node->enqueue('t', 1, headers => { traceparent => $trace }, deliver_at => \q{clock_timestamp() + '50ms'});
reaches_every_sink($trace, 'a delayed message');

for my $check (qw(sql http postgres))
{
	$trace = new_trace();
	$node->call('outbox_prepare', 't', 1, $targets{$check}, '0', 'k', { traceparent => $trace });
	reaches_every_sink($trace, 'outbox_prepare');
	is(steps_with($trace), "$check action", "and to its $check check-back");
}

sub every_target (@ops)
{
	my @places;
	for my $op (@ops) { push @places, map { $_ eq 'child' ? $_ : "$_ $op" } keys %targets; }
	return join ', ', sort @places;
}

$node->define('s', [(map { +{ name => $_, action => $targets{$_}, confirm => $targets{$_}, compensation => $targets{$_} } } sort keys %targets), sql_step('last')]);
for my $op (qw(confirm compensation))
{
	$trace = new_trace();
	my $input = { last => $op eq 'confirm' ? '' : 'SELECT fail()' };
	$node->saga_wait($node->call('saga_start', 's', $input, $op, { traceparent => $trace }));
	is(steps_with($trace), every_target('action', $op), "from saga_start to each action and $op");

	$trace = new_trace();
	my $id = $node->call('saga_begin', $op, '1h', { traceparent => $trace });
	$node->call('saga_add_branch', $id, { $op => $_ }) for values %targets;
	$node->call($op eq 'confirm' ? 'saga_commit' : 'saga_cancel', $id);
	$node->saga_wait($id);
	is(steps_with($trace), every_target($op), "from saga_begin to each $op");
}

$node->define('tells', [{ name => 'a', action => { publish => 't' } }]);
$trace = new_trace();
$node->call('saga_start', 'tells', {}, 'k', { traceparent => $trace });
reaches_every_sink($trace, 'a step that publishes');

$listener->quit;
$node->finish;
done_testing();
