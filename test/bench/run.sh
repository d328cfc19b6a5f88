#!/usr/bin/env bash
# Measures the extension beside its peers, on a scratch cluster.
#
# Usage: run.sh [ROW...]     or     make bench ROWS='ROW...'
#
# A row is named after its file in rows/, such as "drain". The default is all of them.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/../scripts/lib.sh"
bench=$TREE/test/bench

# Before the sandbox, where the caller's npm settings and cache are out of reach.
if [[ -z ${SANDBOX:-} && ! $bench/node_modules/.package-lock.json -nt $bench/package-lock.json ]]; then
	"$SCRIPT_DIR/packages.sh" npm
	say "Installing the peers with npm"
	npm ci --prefix "$bench" --ignore-scripts --no-audit --no-fund
fi
enter_sandbox "$@"

compile=(gcc -O2 -Wall -Wextra -D_GNU_SOURCE)
read -ra libcurl < <(pkg-config --cflags --libs libcurl)
"${compile[@]}" -o "$bench/programs/receiver" "$bench/programs/receiver.c"
"${compile[@]}" -o "$bench/programs/curl_loop" "$bench/programs/curl_loop.c" "${libcurl[@]}"

# The WAL limits keep checkpoints out of the measurements; each of those starts with its own.
start_cluster bench "shared_preload_libraries = saga_outbox" "shared_buffers = 512MB" \
	"min_wal_size = 1GB" "max_wal_size = 8GB" "checkpoint_timeout = 1h"
trap stop_cluster EXIT

read -ra rows <<<"${*:-${ROWS:-}}"
PGUSER=$(id -un) node "$bench/main.js" "${rows[@]}"
