# Thousands of concurrent transfers within and between two banks: "home", which coordinates them and
# keeps crashing, and "away", which is behind HTTP and loses requests and answers. Afterwards every
# saga has ended and every balance is exact.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Banks;
use Outbox::Test;

my $banks = Outbox::Banks->new(20, 'away');
$banks->serve_badly('away', 'serve');

# Remote actions give up soon, so that many are compensated with their outcome unknown.
$banks->define(
	sub ($name, $bank) {
		my %target = $bank eq 'home' ? (sql => 'book') : (sink => 'away', timeout => '1s');
		sql_step($name, action => { %target, max_attempts => 2 }, compensation => \%target);
	});

$banks->transfer(800, 1500, map { "home $_" } (qw(postmaster dispatcher all)) x 2);
$banks->audit(300);
is( $banks->bank('home')->sql(
		q{SELECT string_agg(DISTINCT outcome, ' ' ORDER BY outcome) FROM saga_outbox.saga_log
		  WHERE op = 'action' AND saga_id IN (SELECT id FROM saga_outbox.sagas WHERE state = 'compensated')}
	),
	'failed refused succeeded unknown',
	'others were compensated after every kind of outcome');

$banks->finish;
done_testing();
