#!/usr/bin/env perl
# Fails if files in src/ include or call each other in a circle, or reach into a folder that is above their own in the
# table of src/README.md. For calls, x.c and x.h count as one file.
#
# Usage: layers.pl [DIRECTORY]     default: src
use strict;
use warnings;
use experimental 'signatures';

use File::Find;

chdir($ARGV[0] // 'src') or die "cannot enter the directory: $!\n";

sub contents ($path)
{
	open my $file, '<', $path or die "cannot read $path: $!\n";
	local $/ = undef;
	my $text = <$file>;
	close $file;
	return $text;
}

# The modules in brokers/ may include only public/, which is the table's last row.
my ($table) = contents('README.md') =~ /^(\| Folder \|.*?)\n\n/ms;
my @folders = $table =~ m{^\| `(\w+)/` \|}mg;
my %rank = ((map { $folders[$_] => $_ } 0 .. $#folders), brokers => $#folders - 0.5);

sub rank_of ($file)
{
	my ($folder) = split m{/}, $file;
	return $rank{$folder} // die "$folder/ is not in the table of README.md\n";
}

# A depth-first search, which has found a circle when it comes to a file on its own path. Returns the faults.
sub search ($graph, $done, $file, @path)
{
	if (my ($start) = grep { $path[$_] eq $file } 0 .. $#path)
	{
		my @circle = (@path[ $start .. $#path ], $file);
		return join "\n\t", 'a circle:', map { $graph->{ $circle[$_] }{ $circle[ $_ + 1 ] } } 0 .. $#circle - 1;
	}
	return if $done->{$file}++;
	return map { rank_of($_) < rank_of($file) ? "upwards: $graph->{$file}{$_}" : search($graph, $done, $_, @path, $file) }
	  sort keys %{ $graph->{$file} };
}

my (%includes, %calls, %code, %defined_in);
my @paths;
find({ no_chdir => 1, wanted => sub { push @paths, s{^\./}{}r if /\.[ch]$/ } }, '.');

for my $path (@paths)
{
	my $text = contents($path);
	$includes{$path}{$_} = "$path includes $_" for grep { -f } $text =~ /^#include "(.+)"/mg;

	# Comments, literals and declarations go. clang-format starts a line with the name of each function that is defined.
	$text =~ s{/\*.*?\*/ | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | ^extern\b[^;]*;}{}gmsx;
	my $file = $path =~ s/\.[ch]$//r;
	$code{$file} .= $text;
	while ($text =~ /^(\w.*)\n(\w+)\(.*(?:\n\t.*)*\n\{/mg)
	{
		my ($type, $name) = ($1, $2);
		$defined_in{$name} = $file if $type !~ /^static\b/ || $path =~ /\.h$/;
	}
}

# Modules call the extension through public/, and their includes show that.
for my $file (keys %code)
{
	my %own = map { $_ => 1 } $code{$file} =~ /^(\w+)\(/mg;
	for my $name (sort grep { $defined_in{$_} && !$own{$_} } $code{$file} =~ /(?<![\w.>])(\w+)\(/g)
	{
		next if ($file =~ m{^brokers/}) xor ($defined_in{$name} =~ m{^brokers/});
		$calls{$file}{ $defined_in{$name} } = "$file calls $name() of $defined_in{$name}";
	}
}

my @faults;
for my $graph (\%includes, \%calls)
{
	my %done;
	push @faults, search($graph, \%done, $_) for sort keys %$graph;
}
print "$_\n" for @faults;
exit(@faults ? 1 : 0);
