# User code that takes the whole server down is charged for it, and so does not do it for ever.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Coordinator->launch(conf => ['restart_after_crash = on']);
$node->{crashed_on_purpose} = 1;

# As the kernel does to a process that has used too much memory.
$node->sql(
	q{CREATE FUNCTION explode(step jsonb) RETURNS void LANGUAGE plpgsql AS $$
	  BEGIN
		IF step -> 'payload' IS DISTINCT FROM '"harmless"' THEN
			EXECUTE format('COPY (SELECT) TO PROGRAM ''kill -9 %s''', pg_backend_pid());
		END IF;
	  END $$;
	  CREATE FUNCTION nothing(step jsonb) RETURNS void LANGUAGE sql AS ''});

# The server is away for a moment at each crash.
sub settles
{
	my ($query, $expected, $name) = @_;
	return eventually(sub { ($node->psql('postgres', $query))[1] }, $expected, $name);
}

$node->define(
	'bomb',
	[
		{ name => 'first', action => { sql => 'nothing' }, compensation => { sql => 'nothing' } },
		{ name => 'second', action => { sql => 'explode' }, max_attempts => 2, backoff => '1s' }
	]);
$node->psql('postgres', "SELECT saga_start('bomb')");
settles('SELECT state FROM saga_outbox.sagas', 'compensated', 'a step runs out of attempts');

$node->sink('bomb', 'sql', function => 'explode', max_attempts => 2, backoff => '1s');
$node->psql('postgres',
	q{SELECT outbox_enqueue('bomb', '"fatal"'), outbox_enqueue('bomb', '"harmless"')});
settles('SELECT payload, last_error FROM saga_outbox.dead_letters',
	'"fatal"|its executor crashed', 'and so does a message');
settles('SELECT delivered FROM saga_outbox.sinks', 1, 'while another is delivered');

$node->finish;
done_testing();
