# The tests, pages and headings that these pages name exist.

use strict;
use warnings;
use experimental 'signatures';

use File::Basename qw(dirname);
use Outbox::Test;

sub leads_somewhere ($page, $link)
{
	my ($file, $anchor) = split /#/, $link;
	my $path = $file ? dirname($page) . "/$file" : $page;
	return -e $path
	  && (!$anchor || grep { lc(s/[^\w -]//gr) =~ tr/ /-/r eq $anchor } slurp_file($path) =~ /^#+ (.*)/mg);
}

for my $page (glob '*.md docs/*.md src/*.md examples/*.md')
{
	my @links = slurp_file($page) =~ /\]\(([^):]+)\)/g or next;
	is(join(' ', grep { !leads_somewhere($page, $_) } @links), '', $page);
}

my @promises = slurp_file('docs/guarantees.md') =~ /^## \d\.(.*?)(?=^## |\z)/msg;
is(scalar(grep { m{\(\.\./test/} } @promises), 7, 'each of the seven promises names a test');

done_testing();
