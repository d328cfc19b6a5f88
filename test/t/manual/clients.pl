# Each driver's example enqueues in the transaction of its order, directly and through PgBouncer.
#
# Needs: /usr/sbin/pgbouncer:pgbouncer /usr/lib/python3/dist-packages/psycopg:python3-psycopg
# Needs: /usr/lib/python3/dist-packages/sqlalchemy:python3-sqlalchemy
# Needs: /usr/lib/python3/dist-packages/psycopg2:python3-psycopg2
# Needs: javac:default-jdk-headless /usr/share/java/postgresql.jar:libpostgresql-jdbc-java

use strict;
use warnings;
use experimental 'signatures';

use IPC::Run;
use Outbox::Shop;
use Outbox::Test;

my $node = Outbox::Shop->launch;
my $receiver = Outbox::Receiver->new;
$node->http_sink('billing', $receiver, topics => '{order.*}');

# If the message is there at the commit and is gone when that fails, it was in the transaction.
$node->sql(<<'SQL');
CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	ASSERT EXISTS (SELECT FROM saga_outbox.messages WHERE key = NEW.id::text), 'no message yet';
	ASSERT NEW.item <> 'yacht', 'refused at the commit';
	RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION at_commit();
SQL

my $python = $ENV{PYTHON} // '/usr/bin/python3';
my $jar = $ENV{JDBC_JAR} // '/usr/share/java/postgresql.jar';
my %ports = (directly => $node->port, pooled => $node->start_pooler);
my $item = q{lamp's "shade" \ 100%};
my $id = 0;

sub commands ($port)
{
	my $url = "jdbc:postgresql://127.0.0.1:$port/postgres?user=app&password=" . $node->password;
	$url .= '&prepareThreshold=0' if $port == $ports{pooled};
	return (
		psycopg => [$python, 'examples/clients/with_psycopg.py'],
		SQLAlchemy => [$python, 'examples/clients/with_sqlalchemy.py'],
		'node-postgres' => ['node', 'examples/clients/with_pg.mjs'],
		JDBC => [qw(java -XX:TieredStopAtLevel=1 -cp), $jar, 'examples/clients/WithJdbc.java', $url]);
}

# Returns the errors of a run that fails.
sub place_order ($command, $what)
{
	my $errors;
	return IPC::Run::run([@$command, ++$id, $what], \undef, '2>', \$errors) ? '' : "failed: $errors";
}

for my $way (sort keys %ports)
{
	local %ENV = (%ENV, $node->environment($ports{$way}));
	my %commands = commands($ports{$way});
	for my $client (sort keys %commands)
	{
		my $before = $receiver->count('billing', 'requests');
		like(place_order($commands{$client}, 'yacht'), qr/refused at the commit/, "$client $way: one order fails");
		is(place_order($commands{$client}, $item), '', 'and one is placed');
		$node->drain('billing');

		my @requests = $receiver->requests('billing');
		is_deeply(
			[map { decode_json($_->{body}) } splice @requests, $before],
			[{ order_id => $id, item => $item }],
			'only that one is announced');
	}
}

$node->finish;
done_testing();
