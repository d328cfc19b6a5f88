# saga_diagram() and saga_trace(), as Mermaid parses and draws them in Chromium.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Observers;
use Outbox::Test;

program('chromium');
my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
add_monitor($node);
$node->http_sink('web', $receiver, topics => '{}');
$node->sink('far', 'postgres', conninfo => $node->connstr('postgres'), topics => '{}');

my %texts = (broken => "flowchart TD\n  a --> (");

sub take ($name, $function, $argument)
{
	return $texts{$name} = as_monitor($node, "SELECT $function(" . $node->literals($argument) . ')');
}

sub trace_ended ($name, $id)
{
	$node->saga_wait($id);
	return take($name, 'saga_trace', $id);
}

# Typed loosely, as saga_define() allows.
$node->define('child', [sql_step('only')]);
$node->define(
	'Every kind',
	[
		{ ' Name ' => 'lock', ACTION => { SQL => 'act' }, compensation => 'Auto' },
		http_step('hold', confirm => { sink => 'web', path => 'take?token=confidential' }),
		sql_step(
			'prepare',
			action => { sink => 'far', function => 'label_of' },
			compensation => undef,
			'two-phase' => 'yes',
			after => 'LOCK'),
		reply_step('ask', when => '$.input.total > 100', after => [qw(hold prepare)]),
		signal_step('go', pivot => 1),
		sql_step('nap', action => { sleep => '90 ms' }, compensation => undef),
		sql_step('nest', action => { saga => 'child' }, compensation => undef)],
	deadline => '90 min');
$node->sql(q{CREATE FUNCTION label_of(step jsonb) RETURNS jsonb LANGUAGE sql RETURN step -> 'step'});
take('definition', 'saga_diagram', ' every KIND');
my $id = $node->start_saga('Every kind', total => 1);
$node->await_step($id, 'go');
wait_until('it waits', sub { take('waiting', 'saga_trace', $id) =~ /under way/ });
$node->call('saga_signal', $id, 'go');
trace_ended('completed', $id);

$node->define('undo', [http_step('a', max_attempts => 3), reply_step('b'), sql_step('c')]);
$receiver->rules({ path => '/web/-a', status => 401 });
$id = $node->start_saga('undo');
$node->call('saga_reply', $id, 'b', 'action', 'false', { card => 'confidential' });
$node->saga_wait($id);
$node->call('saga_resolve', $id, 'a confidential note');
trace_ended('resolved', $id);
$id = $node->run_steps([sql_step('a')], a => q{SELECT 'confidential'::int});
trace_ended('refused', $id);

$id = $node->sql(q{SELECT saga_begin('old', '1h')});
take('begun', 'saga_trace', $id);
$node->call('saga_add_branch', $id, { confirm => { sink => 'web', path => '/take' } });
$node->call('saga_commit', $id);
trace_ended('transaction', $id);
my $transaction = $id;
$id = $node->call('outbox_prepare', 'paid', '"confidential"', { sql => 'act' }, '1h');
take('undecided', 'saga_trace', $id);
$node->call('outbox_commit', $id);
trace_ended('half', $id);

for my $i (0 .. $#ODD_NAMES)
{
	my $name = $ODD_NAMES[$i];
	$node->http_sink($name, $receiver, url => $receiver->url('odd'), topics => '{}');
	$node->define($name, [sql_step($name, action => { sink => $name })]);
	take("odd$i", 'saga_diagram', $name);
	trace_ended("odd$i trace", $node->start_saga($name));
}

my @first = map { "a$_" } 1 .. 30;
$node->define('dense',
	[(map { sql_step($_, after => []) } @first), map { sql_step("b$_", after => \@first) } 1 .. 30]);
take('dense', 'saga_diagram', 'dense');

$node->sql(q{SELECT saga_outbox.prune_sagas(now(), NULL)});
take('forgotten', 'saga_trace', $transaction);
$node->refuses(q{SELECT saga_diagram('nothing')}, qr/"nothing" is not defined/, 'an unknown name');
$node->refuses('SELECT saga_trace(gen_random_uuid())', qr/does not exist/, 'an unknown id');
$node->refuses("SELECT $_(NULL)", qr/cannot be null/, "$_(NULL)") for qw(saga_diagram saga_trace);
unlike(join('', values %texts), qr/confidential/, 'no text has data, a note or a query string');

my $drawn = draw(%texts);
like(delete($drawn->{broken})->{error}, qr/Parse error/, 'Mermaid refuses what is not Mermaid');
is_deeply([map { $drawn->{$_}{error} ? "$_: $drawn->{$_}{error}" : () } keys %$drawn],
	[], 'and accepts all of ours');

is_deeply(
	$drawn->{definition}{labels},
	[
		'Every kind | deadline: 1 h 30 min',
		'lock | do: public.act() | confirm: unlock rows | undo: put rows back',
		'hold | do: web /hold | confirm: web /take | undo: web /-hold',
		'prepare | prepare: far label_of() | confirm: commit prepared | undo: roll back prepared',
		'ask | when ($."input"."total" > 100) | do: publish ask, await reply | undo: public.act()',
		'go | do: await signal go | pivot: then only forward',
		'nap | do: sleep 90 ms',
		'nest | do: run saga child',
		'completed'],
	'a definition shows every kind of step');
is( "@{ $drawn->{definition}{arrows} }",
	'start>s0 s0>s1 s0>s2 s1>s3 s2>s3 s3>s4 s4>s5 s5>s6 s6>done',
	'in their order');
is($drawn->{dense}{labels}[-1] =~ s/.* \| //r,
	'also after 29 more', 'arrows beyond what Mermaid takes are counted');

sub tells ($name, $pattern)
{
	my $story = join '; ', map { s/, \+[\d. a-z]+$//r } @{ $drawn->{$name}{labels} };
	return like($story, $pattern, "the trace \"$name\"");
}

tells('waiting', qr/action of ask skipped; go; await signal go; under way; running$/);
tells('completed', qr/confirm prepare; commit prepared; succeeded;.* completed$/);
tells('resolved',
	qr{\Qrefused (the reply was a refusal); undo a; web /-a; failed 3 times (HTTP 401); compensation of a resolved; compensated\E$}
);
tells('refused', qr/refused \(SQLSTATE 22P02\); compensated$/);
tells('begun', qr/^transaction; running$/);
tells('transaction', qr{branch 01 added; committed; confirm 01; web /take; succeeded; completed$});
tells('undecided', qr/check_back; public.act\(\); to come; running$/);
tells('half', qr/committed; confirm check_back; enqueue the message; succeeded; completed$/);
tells('forgotten', qr/completed, and its log is past retention$/);

for my $i (0 .. $#ODD_NAMES)
{
	my ($name, $chart, $trace) = ($ODD_NAMES[$i], @$drawn{ "odd$i", "odd$i trace" });
	my $sink = $name =~ tr/A-Z/a-z/r;
	is_deeply(
		[@{ $chart->{labels} }[0, 1], grep { !/^(b|br|div|p|span)$/ } @{ $chart->{tags} }],
		[$name, "$name | do: $sink | undo: public.act()"],
		"odd name $i stays text in a flowchart");
	is_deeply([sort @{ $trace->{labels} }[0 .. 3]], [sort { $a cmp $b } $name, "sink $sink", $name, $sink], 'and in a trace');
}

$node->finish;
done_testing();
