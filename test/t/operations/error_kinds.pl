# An error shows its own text to those who may read payloads, and only its kind to others.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $node = Outbox::Coordinator->launch;
$node->sql(q{CREATE ROLE watcher; SELECT saga_outbox.grant_access('watcher', 'monitor')});
$node->sink('q', 'pull', max_attempts => 1);
$node->sql_sink('f', max_attempts => 1);

sub errors ($id, $role)
{
	return $node->sql(
		"SET ROLE $role; SELECT d.last_error, s.last_error, s.error_kind
		 FROM saga_outbox.deliveries d JOIN saga_outbox.sinks s ON s.name = d.sink WHERE id = '$id'");
}

sub refuse ($text)
{
	my $id = $node->enqueue('q', 1);
	$node->becomes("SELECT outbox_nack('q', id, '$text') FROM outbox_lease('q')", 't', "refused: $text");
	$node->delivery_shows($id, 'status', 'dead', 'it is dead');
	return $id;
}

my $kind = 'the consumer refused it';
my $id;
for my $text ('carrier down', 'secret (SQLSTATE HUSH1)')
{
	$id = refuse($text);
	is(errors($id, 'NONE'), "$text|$text|$kind", 'a reader of payloads gets the text as it was given');
	is(errors($id, 'watcher'), "$kind|$kind|$kind", 'a monitor gets its kind');
}
$node->call('outbox_pause', 'q');
$node->restart;
$node->health_reports('sink', "paused: $kind", 'so does health');
is( $node->sql(
		q{SELECT DISTINCT payload ->> 'last_error' FROM saga_outbox.messages WHERE topic ~ 'alert.dead_letter'}),
	$kind,
	'and alerts');
unlike($node->sql('SELECT saga_outbox.report()'), qr/carrier|HUSH/, 'and the report');

$node->call('outbox_redact', $id);
is(errors($id, 'NONE'), "$kind|$kind|$kind", 'erasure leaves only the kind');

$id = $node->enqueue('f', 1, headers => { run => 'SELECT fail()' });
$node->delivery_shows($id, 'status', 'dead', 'a function fails');
is(errors($id, 'watcher'), join('|', ('SQLSTATE P0001') x 3), 'the kind of its error is the SQLSTATE');

# These are the rows as version 0.1.0 wrote them.
$node->sql('UPDATE saga_outbox.parked SET error_kind = NULL; UPDATE saga_outbox.progress SET error_kind = NULL');
is(errors($id, 'watcher'), join('|', ('SQLSTATE P0001') x 3), 'also where no kind is stored');

$node->finish;
done_testing();
