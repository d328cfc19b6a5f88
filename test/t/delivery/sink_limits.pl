# Limits on concurrency, rate and memory.

use strict;
use warnings;

use Outbox::Test;

my $node = Outbox::Node->launch;
my $receiver = Outbox::Receiver->new;

# 10,000 answers of 20 ms, 50 at a time, take four seconds: longer than the time-out.
$node->http_sink('burst', $receiver, concurrency => 50, timeout => '3s', max_attempts => 1);
$receiver->rules({ delay => 20 });
$node->enqueue_range('burst', 1, 10_000);
is($node->outbox_wait('burst'), 't', 'no message times out while it waits for its turn');
is($receiver->count('burst', 'requests'), 10_000, 'each is sent once');
cmp_ok($receiver->count('burst', 'peak'), '<=', 50, 'concurrency is capped');

$node->http_sink('default', $receiver);
$receiver->rules({ fault => 'hang' });
$node->enqueue_range('default', 1, 200);
$receiver->await_count('default', open => 64);
$node->outbox_wait('default', '200ms');
is($receiver->count('default', 'peak'), 64, 'the default is 64, and all of it is used');
$receiver->recover;
$node->drain('default');

# A second's worth may go at once, so 60 messages at 20 a second need two seconds or more.
$node->http_sink('paced', $receiver, rate_limit => 20);
$node->enqueue_range('paced', 1, 60);
$node->drain('paced');
my @requests = $receiver->requests('paced');
is(scalar @requests, 60, 'a rate limit drops nothing');
cmp_ok($requests[-1]{at} - $requests[0]{at}, '>=', 1500, 'but spreads the requests');

$node->http_sink('rare', $receiver, rate_limit => 0.01);
$node->enqueue_range('rare', 1, 5, q{'k'});
$receiver->gets('rare', '1', 'a limit below one a second lets the first message go');
is($node->outbox_wait('rare', '300ms'), 'f', 'and holds the others');
$node->alter_sink('rare', rate_limit => 1000);
$receiver->gets('rare', '1 2 3 4 5', 'until it is raised');

# The dispatcher has passed these 300 MB by the time that the later message arrives.
$node->http_sink($_, $receiver, timeout => '1h') for qw(bulky later);
$receiver->rules({ path => '/bulky', fault => 'hang' });
$node->sql(
	q{SELECT count(outbox_enqueue('bulky', to_jsonb(repeat('x', 100000))))
	  FROM generate_series(1, 3000)});
$node->enqueue('later', 1);
$node->drain('later');
$receiver->await_count('bulky', open => 64);

# AddressSanitizer's own bookkeeping doubles the process.
my $most_kilobytes = $ENV{ASAN_OPTIONS} ? 200_000 : 100_000;
cmp_ok($node->dispatcher_memory, '<', $most_kilobytes, 'a backlog stays on disk');

$node->finish;
done_testing();
