# Everything has a comment, and the reference page says what the comments do.

use strict;
use warnings;

use Outbox::Test;
use PostgreSQL::Test::Utils qw(slurp_file);

my $node = Outbox::Node->launch;

is( $node->sql(
		q{SELECT identity FROM saga_outbox.members
		  WHERE kind = 'FUNCTION' AND obj_description(identity::regprocedure, 'pg_proc') IS NULL
		  UNION ALL
		  SELECT format('%s.%s', c.relname, attname) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		  WHERE relnamespace = 'saga_outbox'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0
			AND (obj_description(c.oid, 'pg_class') IS NULL OR col_description(c.oid, attnum) IS NULL)}),
	'',
	'no function, view or column lacks a comment');
is( $node->sql(slurp_file('test/scripts/reference.sql')) . "\n",
	slurp_file('docs/reference.md'),
	'docs/reference.md is what test/scripts/reference.sql prints');

$node->finish;
done_testing();
