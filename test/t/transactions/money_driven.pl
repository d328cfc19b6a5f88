# The money test with transactions that the application drives, across three servers that crash.
# North takes part with TCC over HTTP, and the others with automatic undo.

use strict;
use warnings;

use Outbox::Banks;
use Outbox::Test;

my $banks = Outbox::Banks->new(200, qw(north south));
my $home = $banks->bank('home');
$banks->bank($_)->sql(q{SELECT undo_track('accounts')}) for qw(home south);
$banks->serve_badly('north', 'serve_tcc');
$home->link_to('south', $banks->bank('south'), max_attempts => 10_000, max_backoff => '50ms');
$home->load('bank_client.sql');
$home->sql(sprintf 'INSERT INTO addresses VALUES (%s)',
	$home->literals($_, $banks->bank($_)->connstr('postgres')))
  for qw(north south);

$banks->transfer(160, 400, 'home all', 'north all', 'home dispatcher', 'south postmaster');
$banks->audit(10);

$banks->finish;
done_testing();
