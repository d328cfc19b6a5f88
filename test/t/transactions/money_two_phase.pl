# The money test with two-phase commit, across three servers that crash.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Banks;
use Outbox::Test;

my $banks = Outbox::Banks->new(500, qw(north south));
$banks->bank('home')->link_to($_, $banks->bank($_)) for qw(home north south);
$banks->define(
	sub ($name, $bank) {
		two_phase_step($name, $bank,
			action => { sink => $bank, function => 'book', timeout => '1s', max_attempts => 5 });
	});

$banks->transfer(240, 400, 'home all', 'north all', 'home dispatcher', 'south postmaster');
$banks->audit(25);

$banks->finish;
done_testing();
