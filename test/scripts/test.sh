#!/usr/bin/env bash
# Runs the tests in a sandbox.
#
# Usage: test.sh [SUITE...]     or     make test TESTS='SUITE...'
#
# A suite is "unit", "installcheck" (pg_regress and isolation specs), "tap", or any part of a file
# name in test/t, such as "020" or "http". The default is everything.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"
enter_sandbox "$@"

run_unit() {
	say "Unit and property tests"
	make --silent unit
}

# Not preloaded, like a server on which someone tries the extension for the first time.
run_installcheck() (
	say "Regression and isolation tests"
	start_cluster installcheck "max_prepared_transactions = 10" "fsync = off"
	trap stop_cluster EXIT
	make --silent installcheck || {
		find . -name regression.diffs -exec cat {} +
		exit 1
	}
)

run_tap() {
	say "TAP tests"
	local support
	support=$(dirname "$(pg_config --pgxs)")/../test
	if [[ ! -e $support/perl/PostgreSQL/Test/Cluster.pm ]]; then
		echo "SKIPPED: this PostgreSQL was built without --enable-tap-tests"
		skipped=" The TAP tests were SKIPPED."
		return
	fi
	# PostgreSQL 15 reads TESTDIR, later versions the other two.
	TESTDIR=$SANDBOX TESTDATADIR=$SANDBOX/tmp_check TESTLOGDIR=$SANDBOX/tmp_check/log \
		PG_REGRESS=$support/regress/pg_regress PG_TEST_TIMEOUT_DEFAULT=${TEST_TIMEOUT:-60} \
		prove --timer --jobs "${TEST_JOBS:-3}" -I "$support/perl" -I test/lib "$@"
}

read -ra suites <<<"${*:-${TESTS:-unit installcheck tap}}"
files=()
failed=()
skipped=
for suite in "${suites[@]}"; do
	case $suite in
	unit | installcheck) "run_$suite" || failed+=("$suite") ;;
	tap) files+=(test/t/*.pl) ;;
	*)
		matches=(test/t/*"$(basename "$suite" .pl)"*.pl)
		[[ -e ${matches[0]} ]] || die "no test is named like $suite"
		files+=("${matches[@]}")
		;;
	esac
done
((${#files[@]} == 0)) || run_tap "${files[@]}" || failed+=(tap)

((${#failed[@]} == 0)) || die "failed suites: ${failed[*]}"
say "Passed.$skipped"
