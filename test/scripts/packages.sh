#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that building and testing need and this machine lacks.
#
# Usage: packages.sh [COMMAND[:PACKAGE] | /FILE:PACKAGE]...     further commands and files to provide
#
# It looks for commands and files, not for packages: a PostgreSQL or Node.js from elsewhere is as
# good, and apt's npm conflicts with other builds of Node.js.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"

missing=()
updated=false
policy=/usr/sbin/policy-rc.d
temporary=()
trap '((${#temporary[@]} == 0)) || as_root rm -f "${temporary[@]}"' EXIT

need_command() { have "${1%%:*}" || missing+=("${1##*:}"); }

# The paths are Debian's, so they say nothing about other systems.
need_file() { [[ -e ${1%%:*} ]] || ! have apt-get || missing+=("${1##*:}"); }

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		have sudo || die "install them as root, then try again"
		sudo "$@"
	fi
}

# The server's package would create a cluster and leave it running.
prevent_default_cluster() {
	local override=/etc/postgresql-common/createcluster.d/saga_outbox.conf
	temporary+=("$override")
	as_root mkdir -p "${override%/*}"
	as_root tee "$override" <<<'create_main_cluster = false' >/dev/null
}

# The brokers' packages would start their servers, and enable them for every boot. The tests run
# private ones.
prevent_services() {
	[[ ! -e $policy ]] || return 0
	temporary+=("$policy")
	as_root tee "$policy" <<<$'#!/bin/sh\nexit 101' >/dev/null
	as_root chmod +x "$policy"
}

broker_units() {
	local unit
	for unit in {epmd,mosquitto,nats-server,pgqd,rabbitmq-server,redis-server}.service epmd.socket; do
		[[ ! -e /lib/systemd/system/$unit ]] || echo "$unit"
	done
}

# disable_new_units BEFORE: those that were there before stay as they are.
disable_new_units() {
	local unit
	have systemctl || return 0
	for unit in $(broker_units); do
		[[ $1 == *"$unit"* ]] || as_root systemctl --quiet disable "$unit" || true
	done
}

install_missing() {
	((${#missing[@]} > 0)) || return 0
	have apt-get || die "install the equivalents of these Debian packages: ${missing[*]}"
	say "Installing missing packages with apt-get: ${missing[*]}"
	[[ ! " ${missing[*]} " =~ \ postgresql(-[0-9]+)?\  ]] || prevent_default_cluster
	prevent_services
	local units
	units=$(broker_units)
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	# One unreachable repository should not stop an installation that does not need it.
	$updated || as_root "${apt[@]}" update || echo "Going on with the package lists at hand."
	updated=true
	as_root "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
	disable_new_units "$units"
	missing=()
}

# The major version that pg_config names or, without one, the newest server installed.
server_version() {
	local version
	version=$("$pg_config" --version 2>/dev/null) ||
		version=$(find /usr/lib/postgresql -mindepth 1 -maxdepth 1 -printf '%f\n' | sort -V | tail -1)
	grep -oE '[0-9]+' <<<"$version" | sed -n 1p
}

has_file() { [[ -e $("$pg_config" "$1" 2>/dev/null)/$2 ]]; }

compiles() { gcc -E -x c - <<<"#include <$1>" >/dev/null 2>&1; }

pg_config=${PG_CONFIG:-pg_config}

for command in gcc make pkg-config openssl node:nodejs prove:perl "$@"; do
	if [[ $command == /* ]]; then need_file "$command"; else need_command "$command"; fi
done
compiles stdio.h || missing+=(libc6-dev)
compiles curl/curl.h || missing+=(libcurl4-openssl-dev)
for library in hiredis:libhiredis-dev libmosquitto:libmosquitto-dev librabbitmq:librabbitmq-dev \
	openssl:libssl-dev rdkafka:librdkafka-dev; do
	pkg-config --exists "${library%:*}" 2>/dev/null || missing+=("${library#*:}")
done
perl -MIPC::Run -e 1 2>/dev/null || missing+=(libipc-run-perl)
has_file --bindir pg_config || [[ -d /usr/lib/postgresql ]] || missing+=(postgresql)
install_missing

# These names hold the version, which is known only now.
version=$(server_version)
has_file --bindir initdb || [[ -x /usr/lib/postgresql/$version/bin/initdb ]] ||
	missing+=("postgresql-$version")
has_file --includedir libpq-fe.h || missing+=(libpq-dev)
has_file --includedir-server postgres.h || missing+=("postgresql-server-dev-$version")
install_missing
