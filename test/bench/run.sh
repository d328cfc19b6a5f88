#!/usr/bin/env bash
# Measures the extension beside its peers, on scratch clusters, and draws the chart.
#
# Usage: [SCALE=0.1] [ROUNDS=1] [PUBLISH=1] run.sh [ROW...]     or     make bench ROWS='ROW...'
#
# A row is named after its file in rows/, such as "drain". The default is all of them.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/../scripts/lib.sh"
bench=$TREE/test/bench

# graphile-worker needs Node.js 22.18.
choose_node() {
	local cache
	! { have node && printf '%s\n' v22.18 "$(node --version)" | sort --check=quiet --version-sort; } || return 0
	cache=$(cache_directory)
	PATH=$cache/node/bin:$PATH
	[[ ! -x $cache/node/bin/node ]] || return 0
	have micromamba || die "the benchmarks need Node.js 22.18 or later, or micromamba to fetch it from conda-forge"
	micromamba create --yes --quiet --root-prefix "$cache/conda" --prefix "$cache/node" \
		--override-channels --channel conda-forge 'nodejs>=22.18,<23'
}

# Before the sandbox, where the caller's npm settings and cache are out of reach.
install_peers() {
	[[ ! $bench/node_modules/.package-lock.json -nt $bench/package-lock.json ]] || return 0
	"$SCRIPT_DIR/packages.sh" npm
	say "Installing the peers with npm"
	npm ci --prefix "$bench" --ignore-scripts --no-audit --no-fund
}

# Only Debian's servers have a package of it. On others, its row is skipped.
install_pgq() {
	local shared
	shared=$("${PG_CONFIG:-pg_config}" --sharedir 2>/dev/null) || return 0
	[[ -n ${PG:-} || $shared != /usr/share/postgresql/* ]] ||
		"$SCRIPT_DIR/packages.sh" "$shared/extension/pgq.control:postgresql-${shared##*/}-pgq3"
}

# compile OUTPUT FLAG...: builds a file of programs/ from the source of the same name.
compile() {
	gcc -O2 -Wall -Wextra -D_GNU_SOURCE -o "$bench/programs/$1" "$bench/programs/${1%.so}.c" "${@:2}"
}

if [[ -z ${SANDBOX:-} ]]; then
	choose_node
	install_peers
	install_pgq
	"$SCRIPT_DIR/packages.sh" /bin/ip:iproute2
	[[ -e /usr/include/openssl/ssl.h ]] || "$SCRIPT_DIR/packages.sh" libssl-dev
	mkdir -p "$bench/results"
	# The sandbox cannot write to this tree, so it is handed the open file.
	status=0
	(enter_sandbox "$@") 3>>"$bench/results/rows.jsonl" || status=$?
	node "$bench/chart.js" ${PUBLISH:+--publish}
	exit "$status"
fi

read -ra libcurl < <(pkg-config --cflags --libs libcurl)
compile curl_loop "${libcurl[@]}"
compile receiver "$bench/programs/ledger.c" -lssl -lcrypto
compile slow_fsync.so -shared -fPIC
if pkg-config --exists librabbitmq; then
	read -ra librabbitmq < <(pkg-config --cflags --libs librabbitmq)
	compile amqp_load "${librabbitmq[@]}"
fi

# Thousands of sinks have a connection each.
ulimit -Sn "$(ulimit -Hn)"

read -ra rows <<<"${*:-${ROWS:-}}"

# Restate looks for a newer release of itself, and has no setting against that. So the benchmarks
# get a network of their own, with only loopback. Where that is refused, Restate is skipped.
# shellcheck disable=SC2016 # expanded by the inner shell
isolated=(unshare --net --map-current-user --keep-caps sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"' sh)
"${isolated[@]}" true 2>/dev/null || isolated=()
PGUSER=$(id -un) "${isolated[@]}" node "$bench/main.js" "${rows[@]}"
