# The money test with TCC, across three servers that crash, two of them behind unreliable HTTP.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Banks;
use Outbox::Test;

my $banks = Outbox::Banks->new(20, qw(north south));
$banks->serve_badly($_, 'serve_tcc') for qw(north south);
$banks->define(
	sub ($name, $bank) {
		my %target = $bank eq 'home' ? (sql => 'reserve') : (sink => $bank, timeout => '1s');
		sql_step(
			$name,
			action => { %target, max_attempts => 2 },
			confirm => \%target,
			compensation => \%target);
	});

$banks->transfer(400, 800, 'home all', 'north all', 'home dispatcher', 'south postmaster');
$banks->audit(50);

$banks->finish;
done_testing();
