# NOTIFY sinks: envelopes, pointers to large messages, and catching up from a cursor.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
$node->sink('t', 'notify', channel => 'events');
my $listener = Outbox::Listener->new($node, 'events');

my $id = $node->enqueue('t', { n => 1 }, key => 'k', headers => { a => 'b' });
my ($first) = $listener->take(1);
is_deeply(
	[@$first{qw(id topic key headers payload)}],
	[$id, 't', 'k', { a => 'b' }, { n => 1 }],
	'a notification is the envelope');

$node->sql(q{SELECT outbox_enqueue('t', '"same"'), outbox_enqueue('t', '"same"')});
is_deeply([map { $_->{payload} } $listener->take(2)], [qw(same same)],
	'equal payloads both arrive');

$node->enqueue_range('t', 1, 500, q{'k'});
is_deeply([map { $_->{payload} } $listener->take(500)], [1 .. 500], 'a key keeps its order');

# The sizes run across NOTIFY's limit of 7,999 bytes.
$node->sql(
	q{SELECT outbox_enqueue('t', to_jsonb(repeat('x', n)), key => 'k') FROM generate_series(7700, 8000) n}
);
my @near = $listener->take(301);
my @pointers = grep { !exists $_->{payload} } @near;
ok(@pointers > 0 && @pointers < @near, 'messages on both sides of the limit arrive');
is(
	$node->sql(
		"SELECT length(payload #>> '{}') FROM saga_outbox.messages WHERE id = '$pointers[-1]{id}'"),
	8000,
	'a pointer leads to the payload');

$id = $node->enqueue('t', 1, headers => { quotes => '"' x 4000 });
is(($listener->take(1))[0]{id}, $id, 'headers that are too large once escaped stop nothing');

$node->alter_sink('t', payload => \0);
$id = $node->enqueue('t', '"secret"');
my ($pointer) = $listener->take(1);
ok($pointer->{id} eq $id && !exists $pointer->{payload}, '"payload": false sends only pointers');

$listener->quit;
$node->enqueue_range('t', 1, 3);
$node->drain('t');
$node->restart;
$node->becomes(
	"SELECT string_agg(payload::text, ' ') FROM outbox_read('$pointer->{cursor}')",
	'1 2 3',
	'a listener that was away catches up from its last cursor');
is(
	$node->sql("SELECT payload FROM outbox_read('$near[0]{cursor}', max_messages => 1)"),
	'"' . 'x' x 7701 . '"',
	'a cursor from the middle of a transaction leads to the next message');

$node->finish;
done_testing();
