#!/usr/bin/env bash
# Prints the pg_config of a PostgreSQL to test with, after getting that server if need be.
#
# Usage: server.sh MAJOR      one that is installed, or else conda-forge's
#        server.sh checked    one built from source for memory checkers; PG_SOURCE can name a tarball
#
# What it fetches or builds is kept in $SAGA_OUTBOX_CACHE.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"

CHECKED_OPTIONS=(--enable-cassert --enable-tap-tests --with-ssl=openssl --with-libxml
	--without-readline --without-zlib --without-icu
	CPPFLAGS=-DUSE_VALGRIND CFLAGS='-Og -g1 -fno-omit-frame-pointer')
CHECKED_PARTS=(. contrib/dblink contrib/pgstattuple contrib/postgres_fdw)

# pg_upgrade can fail from a minor release that came out after the new server's. Raise these together.
CONDA_RELEASES=([16]=16.14 [17]=17.10 [18]=18.6)

major_of() { "$1" --version | grep -oE '[0-9]+' | sed -n 1p; }

# is_server PG_CONFIG MAJOR
is_server() {
	have "$1" && [[ $(major_of "$1") == "$2" && -x $("$1" --bindir)/initdb &&
		-e $("$1" --includedir-server)/postgres.h ]]
}

fetch_from_conda() {
	have micromamba || die "PostgreSQL $wanted is not installed. Install it with its headers" \
		"(postgresql-$wanted and postgresql-server-dev-$wanted), or set PG_CONFIG," \
		"or install micromamba, with which it is fetched from conda-forge."
	say "Fetching PostgreSQL $wanted from conda-forge into $prefix"
	quietly "$prefix.log" micromamba create --yes --root-prefix "$cache/conda" --prefix "$prefix" \
		--override-channels --channel conda-forge "postgresql=${CONDA_RELEASES[wanted]:-$wanted}"
}

is_pinned_release() {
	[[ $wanted == checked || -z ${CONDA_RELEASES[wanted]:-} ||
		$("$prefix/bin/pg_config" --version) == "PostgreSQL ${CONDA_RELEASES[wanted]}" ]]
}

# From the repositories that offer the binary package, with no change to the machine's own lists.
fetch_source() {
	local package apt
	package=postgresql-$(major_of "$pg_config")
	have apt-get || die "set PG_SOURCE to a tarball of PostgreSQL's source"
	apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
	mkdir lists
	apt-cache madison "$package" |
		awk '$NF == "Packages" { sub("/", " ", $6); print "deb-src", $5, $6 }' >sources.list
	quietly "$prefix.log" "${apt[@]}" update
	quietly "$prefix.log" "${apt[@]}" source --download-only "$package"
	PG_SOURCE=$(echo "$PWD"/*.orig.tar.bz2)
}

# palloc() carves its chunks from large blocks, in which AddressSanitizer sees no boundary and no
# free. With the lowest limit on such chunks, each allocation is a malloc() of its own.
expose_allocations() {
	local file=src/backend/utils/mmgr/aset.c
	sed -i 's/allocChunkLimit = ALLOC_CHUNK_LIMIT;/allocChunkLimit = 1 << ALLOC_MINBITS;/' $file
	grep -q 'allocChunkLimit = 1 << ALLOC_MINBITS' $file || die "$file is not as expected"
}

build_checked() (
	[[ -z ${PG_SOURCE:-} ]] || PG_SOURCE=$(realpath "$PG_SOURCE")
	"$SCRIPT_DIR/packages.sh" bison flex bzip2 valgrind xml2-config:libxml2-dev
	say "Building PostgreSQL with assertions into $prefix. This takes some minutes, once."
	unset MAKEFLAGS MAKELEVEL COPT
	rm -rf "$prefix.build"
	mkdir -p "$prefix.build/source"
	cd "$prefix.build"
	[[ -n ${PG_SOURCE:-} ]] || fetch_source
	tar -C source --strip-components=1 -xf "$PG_SOURCE"
	cd source
	expose_allocations
	quietly "$prefix.log" ./configure --prefix="$prefix" "${CHECKED_OPTIONS[@]}"
	quietly "$prefix.log" make --silent --jobs="$(nproc)"
	for part in "${CHECKED_PARTS[@]}"; do
		quietly "$prefix.log" make --silent --directory="$part" install
	done
	cp src/tools/valgrind.supp "$("$prefix/bin/pg_config" --sharedir)"
	rm -rf "$prefix.build"
)

wanted=${1:-}
pg_config=${PG_CONFIG:-pg_config}
[[ $wanted =~ ^([0-9]+|checked)$ ]] || die "\"$wanted\" is not a major version, such as 18"

for candidate in "$pg_config" "/usr/lib/postgresql/$wanted/bin/pg_config" "/usr/pgsql-$wanted/bin/pg_config"; do
	if is_server "$candidate" "$wanted"; then
		command -v "$candidate"
		exit
	fi
done

cache=$(cache_directory)
prefix=$cache/postgresql-$wanted
exec {lock}>"$prefix.lock"
flock "$lock"

# One that was built in another way, or is of another release, is made again.
recipe=
[[ $wanted != checked ]] || recipe="${CHECKED_OPTIONS[*]} ${CHECKED_PARTS[*]}"
if [[ ! -e $prefix/complete || $(<"$prefix/complete") != "$recipe" ]] || ! is_pinned_release; then
	rm -rf "$prefix" "$prefix.log"
	if [[ $wanted == checked ]]; then build_checked; else fetch_from_conda; fi >&2
	echo "$recipe" >"$prefix/complete"
fi
echo "$prefix/bin/pg_config"
