#!/usr/bin/env bash
# Installs the committed tree in each documented way on scratch Debian machines, with the commands
# that README.md and docs/installing.md give, and delivers a message. It needs root.
#
# Usage: [SUITE=bookworm] [MIRROR=URL] run.sh [packages | sudo | root]...     default: all

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/../scripts/lib.sh"
# shellcheck source=test/install/machine.sh
source "$TREE/test/install/machine.sh"

CLONE='git clone --quiet file:///shared/saga_outbox.git; cd saga_outbox'
# These tests need something from each installer.
TRY="$CLONE; make demo; make test TESTS='unit broker_redis cloudevents diagrams clients'"

# documented FILE WORDS: the first shell block that has the words.
documented() {
	WORDS=$2 perl -0777 -ne 'print((grep { index($_, $ENV{WORDS}) >= 0 } /^```sh\n(.*?)^```/msg)[0]
		// die "$ARGV has no block with $ENV{WORDS}\n")' "$TREE/$1"
}

# with_server WHAT COMMAND: runs it as "postgres", in a new database of the machine's own cluster.
with_server() {
	local version
	version=$(ls "$machine/etc/postgresql")
	OFFLINE=1 run_as postgres "# $1
		pg_ctlcluster $version main start; createdb trial
		PGDATABASE=trial $2
		dropdb --force trial; pg_ctlcluster $version main stop"
}

delivers() { with_server 'a message is delivered' 'psql -f /shared/deliver.sql'; }

is_absent() {
	run_as root '! find /usr/lib/postgresql /usr/share/postgresql -name "saga_outbox*" | grep . || exit 1'
}

from_source() {
	say "A clone, by the README's commands"
	run_as dev "$CLONE; $(documented README.md 'make install')"
	delivers
	run_as dev 'sudo make -C saga_outbox uninstall'
	is_absent
}

from_archive() {
	say "The PGXN archive"
	run_as dev "cd saga_outbox; $(documented docs/installing.md 'make dist')"
	delivers
	run_as dev 'sudo pgxn uninstall ./saga_outbox/dist/*.zip'
	is_absent
}

build_packages() {
	say "Building the Debian packages"
	run_as dev "cd saga_outbox; $(documented docs/installing.md 'make deb')"
	run_as dev 'cd saga_outbox; debian/tests/installcheck'
	run_as root 'apt-get install lintian; rm /home/dev/saga_outbox/dist/*dbgsym*; cp /home/dev/saga_outbox/dist/*.deb /shared'
	run_as dev 'lintian --fail-on error,warning --suppress-tags initial-upload-closes-no-bugs,bogus-mail-host /shared/*.deb'
}

from_packages() {
	say "The Debian packages, on a machine with no compiler"
	new_machine redis-server '/shared/postgresql-*-saga-outbox_*.deb'
	delivers
	with_server 'a missing driver names its package' '/shared/drivers.sh missing'
	run_as root 'apt-get install /shared/*.deb'
	with_server 'each driver loads, and Redis gets a message' '/shared/drivers.sh installed'
	run_as root "apt-get purge 'postgresql-*-saga-outbox*'"
	is_absent
}

check_packages() {
	new_machine git sudo
	from_source
	from_archive
	build_packages
	from_packages
}

check_sudo() {
	say "make demo and make test, as a user with sudo"
	new_machine git make sudo
	run_as dev "$TRY"
}

check_root() {
	say "make demo as a user without sudo, who is told what to ask for"
	new_machine git make
	run_as dev "$CLONE; if make demo &>told; then exit 1; fi; grep 'as root' told; cd; rm -rf saga_outbox"
	say "make demo and make test as root, and then as that user"
	run_as root "$TRY"
	run_as dev "$TRY"
}

((EUID == 0)) || die "this makes Debian machines with debootstrap, so run it as root"
"$SCRIPT_DIR/packages.sh" debootstrap git ip:iproute2
SCRATCH=$(mktemp -d -t saga_outbox_install.XXXXXX)
trap 'rm -rf --one-file-system "$SCRATCH"' EXIT

say "Making a minimal Debian system"
bootstrap
git -c safe.directory='*' clone --quiet --bare --no-local "$TREE" "$SCRATCH/shared/saga_outbox.git"
printf '[safe]\n\tdirectory = *\n' >"$SCRATCH/base/etc/gitconfig"
cp "$TREE"/test/install/{deliver.sql,drivers.sh} "$SCRATCH/shared"

read -ra checks <<<"${*:-packages sudo root}"
for check in "${checks[@]}"; do "check_$check"; done
say "Passed."
