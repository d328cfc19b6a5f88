# The money test with automatic undo, across three servers that crash.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Banks;
use Outbox::Test;

my $banks = Outbox::Banks->new(200, qw(north south));
$banks->bank($_)->sql(q{SELECT undo_track('accounts')}) for qw(home north south);
$banks->bank('home')->link_to($_, $banks->bank($_)) for qw(north south);
$banks->define(
	sub ($name, $bank) {
		my %target = $bank eq 'home' ? (sql => 'book') : (sink => $bank, function => 'book');
		auto_step($name, action => { %target, max_attempts => 10 });
	});

$banks->transfer(240, 400, 'home all', 'north all', 'home dispatcher', 'south postmaster');
$banks->audit(25);

$banks->finish;
done_testing();
