# The moves in docs/migrating.md from a hand-written table and from pg_net, as they are written.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Files;
use Outbox::Program;
use Outbox::Test;

my $node = Outbox::Coordinator->launch;
my $receiver = Outbox::Receiver->new;
my @blocks = manual_blocks(
	'migrating', 'sql',
	'https://billing.example/' => $receiver->url(''),
	'https://crm.example/' => $receiver->url(''));

sub block ($words) { return (grep { /\Q$words\E/ } @blocks)[0] // die "no block has $words"; }

sub insert ($n, $sent_at = 'NULL')
{
	return "INSERT INTO outbox (topic, key, payload, sent_at) VALUES ('order.paid', 'k', '$n', $sent_at);";
}

$node->sql(block('CREATE TABLE outbox ') . 'CREATE ROLE app; GRANT INSERT ON outbox TO app; GRANT USAGE ON outbox_id_seq TO app');

# The update puts row 2 behind row 3 in the heap.
$node->sql(insert(1, 'now()') . insert(2) . insert(3) . 'UPDATE outbox SET key = key WHERE id = 2');
my $writer = $node->session;
$writer->query_safe('BEGIN; ' . insert(4));

my $script = replace_file(scratch_path('move.sql'), block('CREATE TRIGGER hand_over'));
my $move = Outbox::Program->start(qw(psql -X -v ON_ERROR_STOP=1 -f), $script, $node->connstr('postgres'));
$node->becomes(q{SELECT count(*) FROM pg_locks WHERE relation = 'outbox'::regclass AND NOT granted},
	1, 'the move waits for an open writer');
$writer->query_safe('COMMIT');
$writer->quit;
$move->await(output => qr/COMMIT/);

$node->sql('SET ROLE app; BEGIN;' . insert(0) . 'ROLLBACK;' . insert(6));
$node->drain('billing');
my @requests = $receiver->requests('events');
is(join(' ', map { $_->{body} } @requests), '2 3 4 6', 'unsent, open and later rows arrive once and in order');
is(join(' ', map { $_->{headers}{'legacy-id'} } @requests), '2 3 4 6', 'with their old ids');
is($node->sql('SELECT count(*) FROM outbox WHERE sent_at IS NULL'), 0, 'and the old relay would find nothing');

my $hook = $receiver->url('hook');
$node->sql(<<"SQL");
CREATE SCHEMA net;
CREATE UNLOGGED TABLE net.http_request_queue (id bigserial, method text NOT NULL, url text NOT NULL,
	headers jsonb, body bytea, timeout_milliseconds int NOT NULL DEFAULT 5000);
INSERT INTO net.http_request_queue (method, url, headers, body) VALUES
	('POST', '$hook', '{"Content-Type": "application/json", "Authorization": "Bearer old", "X-Region": "eu"}', '1'),
	('POST', '$hook', NULL, '2'), ('GET', '$hook', NULL, NULL), ('POST', '$hook/other', NULL, '4');
SQL
$node->sql(block('net.http_request_queue'));
$node->drain('crm');
is($receiver->accepted_set('hook'), '1 2', "pg_net's queued posts arrive");
my ($first) = grep { $_->{body} eq '1' } $receiver->requests('hook');
is("@{ $first->{headers} }{qw(content-type x-region authorization)}", 'application/json eu Bearer ...',
	"with their headers and the sink's token");
is($node->sql(q{SELECT count(*) FROM saga_outbox.messages WHERE headers::text ~ 'old'}), 0, 'the old token is not stored');
is($node->sql('SELECT id FROM net.http_request_queue ORDER BY id'), "3\n4", 'other requests are left to pg_net');

$node->finish;
done_testing();
