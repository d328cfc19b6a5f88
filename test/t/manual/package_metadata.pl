# META.json follows version 1.0.0 of PGXN's specification, and the packaging agrees with the tree.

use strict;
use warnings;
use experimental 'signatures';

use Outbox::Test;

my $meta = decode_json(slurp_file('META.json'));
my $extension = $meta->{provides}{saga_outbox};
my ($version) = slurp_file('saga_outbox.control') =~ /^default_version = '(.*)'/m;
my $semantic = qr/\A(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}\z/;

sub has_keys ($map, $required, $optional, $name)
{
	my %known = map { $_ => 1 } @$required, @$optional;
	my @wrong = ((grep { !$map->{$_} } @$required), grep { !$known{$_} } keys %$map);
	return is("@wrong", '', "$name has its required keys and no unknown one");
}

has_keys(
	$meta,
	[qw(abstract license maintainer meta-spec name provides version)],
	[qw(description generated_by no_index prereqs release_status resources tags)], 'META.json');
has_keys($extension, [qw(file version)], [qw(abstract docfile)], 'its extension');
has_keys($meta->{'meta-spec'}, ['version'], ['url'], 'meta-spec');
has_keys($meta->{no_index}, [], [qw(directory file)], 'no_index');
has_keys($meta->{prereqs}, [], [qw(configure build test runtime develop)], 'prereqs');
has_keys($meta->{prereqs}{runtime}, [], [qw(requires recommends suggests conflicts)], 'runtime');

is("$meta->{name} $meta->{license} $meta->{'meta-spec'}{version}", 'saga_outbox postgresql 1.0.0', 'names');
like($meta->{release_status}, qr/\A(stable|testing|unstable)\z/, 'the status is a known one');
like($_, $semantic, "$_ is a semantic version") for $version, $meta->{prereqs}{runtime}{requires}{PostgreSQL};
is_deeply([grep { !m{\A[^[:cntrl:]/\\]{1,255}\z} } @{ $meta->{tags} }], [], 'tags are well formed');
ok(-e, "$_ exists") for @$extension{qw(file docfile)}, @{ $meta->{no_index}{directory} };

my ($debian_version) = slurp_file('debian/changelog') =~ /\((.*)-\d+\)/;
is_deeply([$meta->{version}, $extension->{version}, $debian_version], [($version) x 3], 'versions agree');

my $template = slurp_file('debian/control.in');
is(slurp_file('debian/control'), $template =~ s/PGVERSION/15/gr, 'debian/control is up to date');
is_deeply(
	[$template =~ /^Package: .*-saga-outbox-(.*)/mg],
	[map { m{(\w+)\.c\z} } glob 'src/brokers/*.c'],
	'each driver has a package');

done_testing();
