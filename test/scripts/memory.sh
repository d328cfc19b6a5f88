#!/usr/bin/env bash
# Runs tests under a memory checker, on a server that shows it every palloc() (see server.sh), and
# fails on any report, whether or not a test noticed.
#
# Usage: memory.sh sanitize [SUITE...]     AddressSanitizer and UBSan; by default the whole suite
#        memory.sh valgrind [SUITE...]     by default a test of each kind of worker and sink

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"

VALGRIND_TESTS='http_format http_bad_answers notify dead_letters retention
	sql_sink saga_flow saga_http_failures postgres_sink pull'
SIGNS_OF_TROUBLE='runtime error:|ERROR: AddressSanitizer|TRAP: |detected write past|problem in alloc set'

checker=${1:-}
[[ $checker =~ ^(sanitize|valgrind)$ ]] || die "usage: $0 sanitize|valgrind [SUITE...]"
[[ $checker == valgrind ]] ||
	export COPT='-g -fsanitize=address,undefined -fno-sanitize-recover=all'
mapfile -t files < <(find "$TREE/test/t" -name '*.pl')
"$SCRIPT_DIR/libraries.sh" "${files[@]}"
"$SCRIPT_DIR/observers.sh" "${files[@]}"
"$SCRIPT_DIR/released.sh"
PG=checked enter_sandbox "$@"
shift
reports=$SANDBOX/reports

# wrap_server COMMAND...: servers start under the command. Those that initdb runs do not.
wrap_server() {
	local postgres pg_ctl
	postgres=$(command -v postgres)
	pg_ctl=$(command -v pg_ctl)
	mv "$postgres" "$postgres.real"
	mv "$pg_ctl" "$pg_ctl.real"
	cat >"$postgres" <<-SCRIPT
		#!/usr/bin/env bash
		[[ ! \$1 =~ ^(--boot|--single|--check|-V|-C)$ ]] || exec "$postgres.real" "\$@"
		exec ${*@Q} "$postgres.real" "\$@"
	SCRIPT
	# A restart would run the program that the server recorded, which is the real one.
	cat >"$pg_ctl" <<-SCRIPT
		#!/usr/bin/env bash
		[[ " \$* " != *" restart "* ]] || set -- -p "$postgres" "\$@"
		exec "$pg_ctl.real" "\$@"
	SCRIPT
	chmod +x "$postgres" "$pg_ctl"
}

# The server frees nothing when it exits, so leaks are not looked for.
prepare_sanitize() {
	export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=1:abort_on_error=1:quarantine_size_mb=4
	export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
	export TEST_TIMEOUT=${TEST_TIMEOUT:-180}
	wrap_server env LD_PRELOAD="$(gcc -print-file-name=libasan.so)"
}

prepare_valgrind() {
	export TESTS=${TESTS:-${VALGRIND_TESTS//$'\n'/}}
	export TEST_TIMEOUT=${TEST_TIMEOUT:-600} PGCTLTIMEOUT=600
	wrap_server valgrind --quiet --leak-check=no --num-callers=30 --error-markers=VALGRIND-ERROR,END \
		--suppressions="$(pg_config --sharedir)/valgrind.supp" --suppressions="$SCRIPT_DIR/valgrind.supp" \
		--log-file="$reports/valgrind.%p.log"
}

show_reports() {
	find "$reports" -empty -type f -delete
	grep --recursive --include='*.log' --after-context=25 --extended-regexp \
		"$SIGNS_OF_TROUBLE|VALGRIND-ERROR" "$SANDBOX" --exclude-dir=pg
}

mkdir "$reports"
"prepare_$checker"
export TEST_JOBS=${TEST_JOBS:-$(nproc)}
passed=true
"$SCRIPT_DIR/test.sh" "$@" || passed=false
if show_reports; then die "$checker found the errors above"; fi
$passed || die "tests failed, though $checker reported nothing"
say "No report from $checker."
