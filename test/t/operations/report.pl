# report(), as Chromium shows it, and the statements that it offers.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Observers;
use Outbox::Test;

program('chromium');
my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
add_monitor($node);
$node->add_admin('operator');

my %is_ours = map { $_ => 1 }
  qw(html head meta title style body header main nav section h1 h2 p a b i em bdi div span small code),
  qw(time table thead tbody tr th td ol ul li details summary svg path),
  qw(lang charset http-equiv content name class id href open scope colspan data-title viewBox d aria-hidden);
my $page;

sub open_report ($name)
{
	my $html = as_monitor($node, 'SELECT saga_outbox.report()');
	$page = browse($name, $html);
	unlike($html, qr/confidential/, "$name: no payload or secret");
	is_deeply([grep { !$is_ours{$_} } map { @$_ } @$page{qw(tags attributes deadLinks)}],
		[], 'no markup but its own, and no dead link');
	is($page->{requests}, 1, 'nothing else is loaded');
	is( join(' ', map { "$_->{overflow}/$_->{dark}" } @{ $page->{looks} }{qw(light dark narrow)}),
		'0/0 0/1 0/0',
		'it fits the screen, and follows the colour scheme');
	return $html;
}

# The item of a section whose text matches.
sub item ($section, $pattern)
{
	my @items = @{ $page->{sections}{$section} };
	my ($found) = grep { $_->{text} =~ $pattern } @items;
	ok($found, "$section has $pattern" =~ tr/ -~/?/cr) or diag explain \@items;
	return $found;
}

sub apply ($item, $function)
{
	my ($fix) = grep { /^SELECT $function\(/ } @{ $item->{fixes} } or die "no fix is $function";
	return $node->sql("SET SESSION AUTHORIZATION operator; $fix");
}

sub offered ($item)
{
	return join ' ', map { /^SELECT (\w+)/ } @{ $item->{fixes} };
}

$node->sql('SELECT outbox_hold()');
open_report('empty');
like($page->{banners}[0], qr/^Nothing is being sent: held .* outbox_activate/, 'a hold comes first');
$node->sql('SELECT outbox_activate()');
item('sinks', qr/There is no sink/);

$receiver->rules(
	{ path => '/warehouse?token=confidential', status => 503 },
	{ path => '/payments/refund', status => 401 },
	{ path => '/payments/transfer', status => 500 });
$node->sql("\\set url " . $receiver->url('') . "\n" . slurp_file('test/lib/shop.sql'));
$node->all_end('place_order', 'compensated 9, completed 80', 'orders end');
my $order = $node->call('saga_start', 'place_order', { ship => q{SELECT 'confidential'::int} }, 'order-4711');
$node->saga_wait($order);
my $payout = $node->call('saga_start', 'pay_out', {}, 'payout-208');
$node->saga_wait($payout);
$node->drain($_) for qw(billing payments pager);
$node->sink_shows('ledger', 'delivered, dead', '286|14', 'letters die');
$node->sink_shows('warehouse', 'state', 'down', 'a sink goes down');

open_report('shop');
like($page->{headline}, qr/^\d checks need attention$/, 'the headline');
is( join('; ', @{ $page->{tiles} }),
	'1,295 messages waiting; 2 of 6 sinks not active; 14 dead letters; 2 sagas need a person',
	'the totals');
item('health', qr/^sink sink "warehouse" is down: HTTP 503 Its messages are kept/);
item('sinks', qr{^billing http to 127.0.0.1:\d+ active 0 2/s 1,800 0$});
item('sagas', qr/^place_order 90 runs 80 completed 9 compensated 1 compensation_failed$/);
my $down = item('sinks', qr/^warehouse .* down 1,250 oldest .* HTTP 503/);
my $paused = item('sinks', qr{^newsletter pull paused 45 oldest .* 3/min});
my $many = item('dead-letters', qr/^ledger 12 SQLSTATE 22P02 On payment.settled.* 12 block their keys/);
my $few = item('dead-letters', qr/^ledger 2 SQLSTATE P0001/);
my $failed = item('stopped',
	qr/order-4711 compensation_failed .* ship refused SQLSTATE 22P02 .* charge compensation failed 3 times HTTP 401/
);
my $stuck = item('stopped', qr/payout-208 stuck .* transfer unknown 3 times HTTP 500/);
is($page->{selected}, $down->{fixes}[0], 'one click selects a statement');
is(offered($failed), 'saga_retry saga_resolve', 'a failed compensation has two ways on');
is(offered($stuck), 'saga_retry saga_resolve saga_cancel', 'an unknown pivot has three');

$receiver->rules;
apply($down, 'outbox_retry_now');
apply($paused, 'outbox_resume');
apply($few, 'outbox_redrive');
apply($many, 'outbox_discard');
$node->becomes(
	q{SELECT count(*) FILTER (WHERE status = 'discarded'), count(*) FILTER (WHERE status = 'dead')
	  FROM saga_outbox.deliveries}, '12|2', 'a statement touches only its own cause');
apply($few, 'outbox_discard');
apply($failed, 'saga_retry');
apply($stuck, 'saga_cancel');
is($node->saga_wait($_), 'compensated', 'a saga ends') for $order, $payout;
$node->drain('warehouse');
open_report('mended');
is($page->{headline}, 'All is well', 'the statements have mended everything');
item('sinks', qr{^newsletter pull active 45 .* now 0/s});

my $ask = { publish => 'order.ask', await_reply => 'true' };
for my $name (@ODD_NAMES)
{
	$node->sql_sink($name, topics => '{odd*}', max_attempts => 1);
	$node->define($name, [sql_step('a', pivot => 1), reply_step($name, action => $ask)],
		max_attempts => 1);
	my $id = $node->call('saga_start', $name, {}, $name);
	$node->call('saga_reply', $id, $name, 'action', 'false', { card => 'confidential' });
}
$node->sql('INSERT INTO broken DEFAULT VALUES');
$node->enqueue("odd$ODD_NAMES[1]", 1, headers => { run => 'SELECT fail() FROM broken' });
$node->call('outbox_prepare', 'order.paid', '"confidential"', { sql => 'act', max_attempts => 1 }, '0s');
$node->becomes(
	q{SELECT (SELECT sum(dead) FROM saga_outbox.sinks), count(*) FROM saga_outbox.sagas WHERE state = 'stuck'},
	@ODD_NAMES . '|' . (@ODD_NAMES + 1), 'things with odd names fail');
open_report('odd');
$node->sql('DELETE FROM broken');
for my $name (@ODD_NAMES)
{
	item($_, qr/^\Q$name\E /) for qw(sinks sagas);
	apply(item('dead-letters', qr/^\Q$name 1 SQLSTATE P0001 On odd$ODD_NAMES[1]\E/), 'outbox_redrive');
	$stuck = item('stopped', qr/^\Q$name $name stuck At $name.\E.* \Q$name\E refused/);
	apply($stuck, 'saga_resolve');
}
is(offered($stuck), 'saga_retry saga_resolve', 'past the pivot there is no cancelling');
apply(item('stopped', qr/^half_message .* no "decision"/), 'outbox_commit');
$node->becomes(q{SELECT count(*) FROM saga_outbox.health WHERE NOT ok}, 0, 'those are mended too');

$node->define('flood', [sql_step('a', pivot => 1), sql_step('b')], max_attempts => 1);
$node->start_sagas(2000, 'flood', b => 'SELECT fail()');
$node->all_end('flood', 'stuck 2000', 'a flood of stuck sagas');
$receiver->rules({ status => 500 });
$node->saga_wait($node->start_saga('pay_out'));
$node->sql(
	q{SELECT format('SELECT outbox_create_sink(%L, ''notify'', ''{"channel": "idle"}'', ''{}''), outbox_pause(%1$L)', 'idle ' || n)
	  FROM generate_series(1, 1000) n \gexec});
cmp_ok(length open_report('flood'), '<', 120_000, 'the page stays small');
item('stopped', $_) for qr/^pay_out/, qr/^And 1,981 more/;
item('sinks', qr/^And 973 more/);
item('health', qr/and 997 more like it/);

$node->finish;
done_testing();
