# The example driver builds outside the tree, against the installed header, and delivers.
# Needs: redis-server

use strict;
use warnings;

use Outbox::Broker::Redis;
use Outbox::Test;
use PostgreSQL::Test::Utils qw(system_or_bail);

my $node = Outbox::Node->launch;
my $redis = Outbox::Broker::Redis->new;
my $address = $redis->address;
my ($example) = slurp_file('docs/drivers.md') =~ /^```sql\n(.*?)^```/ms;
$example =~ s/cache\.example:6379/$address/ or die 'the example has another host';

$node->refuses($example, 'unknown sink kind "redis_list"', 'the kind is unknown at first');
system_or_bail(qw(cp -r examples/driver), $redis->file('driver'));
system_or_bail(qw(make install COPT=-Werror -C), $redis->file('driver'));

$node->sql($example);
$node->enqueue_range('mail', 1, 50, '1');
$node->sink_shows('jobs', "delivered, last_error ~ 'NOAUTH'", '0|t', 'an error is no delivery');
$redis->command(qw(CONFIG SET requirepass), '');
$node->sql("SELECT outbox_retry_now('jobs')");
$node->drain('jobs');
is_deeply($redis->command(qw(LRANGE jobs:mail 0 -1)), [1 .. 50], 'messages arrive in order');

$node->refuses(
	q{SELECT outbox_alter_sink('jobs', '{"tls": true}')},
	'cannot use TLS',
	'TLS is not pretended');
$node->refuses(
	q{SELECT outbox_alter_sink('jobs', '{"password": "x"}')},
	'cannot log in',
	'its own check runs');

$node->finish;
done_testing();
