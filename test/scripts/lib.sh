# shellcheck shell=bash
# Helpers shared by the scripts in this directory. Source it; do not run it.

set -euo pipefail

SCRIPT_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
TREE=$(cd "$SCRIPT_DIR/../.." && pwd)
CALLER=$(realpath --relative-to="$TREE" "$0")

say() { printf '\n== %s\n' "$*"; }

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

have() { command -v "$1" >/dev/null; }

# quietly LOG COMMAND...: shows the command's output only if it fails.
quietly() {
	local log=$1
	shift
	"$@" >>"$log" 2>&1 && return
	cat "$log" >&2
	die "failed: $*"
}

# For what is fetched or built once. Under root the server runs as another user, who cannot enter
# root's home.
cache_directory() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}
	((EUID != 0)) || cache=/var/cache
	cache=${SAGA_OUTBOX_CACHE:-$cache/saga_outbox}
	mkdir -p "$cache" && realpath "$cache"
}

# wait_until WHAT COMMAND...: repeats the command until it succeeds, for a minute at most.
wait_until() {
	local what=$1 deadline=$((SECONDS + 60))
	shift
	until "$@"; do
		((SECONDS < deadline)) || die "timed out waiting until $what"
		sleep 0.05
	done
}

# enter_sandbox "$@": gets the missing packages and starts the calling script again in a sandbox.
# Returns only in that second run, where $SANDBOX is the scratch directory. $PG chooses the server,
# and $UPGRADE_FROM an older one to have beside it.
enter_sandbox() {
	[[ -z ${SANDBOX:-} ]] || return 0
	"$SCRIPT_DIR/packages.sh"
	if [[ -n ${PG:-} ]]; then
		PG_CONFIG=$("$SCRIPT_DIR/server.sh" "$PG")
		export PG_CONFIG
	fi
	if [[ -n ${UPGRADE_FROM:-} ]]; then
		OLD_PG_CONFIG=$("$SCRIPT_DIR/server.sh" "$UPGRADE_FROM")
		export OLD_PG_CONFIG
	fi
	exec "$SCRIPT_DIR/sandbox.sh" "$CALLER" "$@"
}

# start_cluster NAME [SETTING...]: starts a new cluster in $SANDBOX/NAME, reachable only through a
# socket there, and points the PG* variables at it. The sandbox stops it if nobody else does.
start_cluster() {
	local name=$1
	shift
	export PGDATA=$SANDBOX/$name PGHOST=$SANDBOX/$name PGPORT=5432 PGDATABASE=postgres
	quietly "$SANDBOX/$name.log" initdb --no-sync --auth=trust --encoding=UTF8 --locale=C
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" "$@" \
		>>"$PGDATA/postgresql.conf"
	quietly "$SANDBOX/$name.log" pg_ctl --wait --log="$SANDBOX/$name.log" start
}

stop_cluster() { pg_ctl --wait --silent --mode=fast stop; }
