#!/usr/bin/env bash
# Runs the tests in a sandbox.
#
# Usage: test.sh [SUITE...]     or     make test TESTS='SUITE...'
#
# A suite is "unit", "installcheck" (pg_regress and isolation specs), "tap", a folder of test/t such
# as "http", or any part of a file's name there, such as "retries". The default is everything.
# PG=18 chooses that version of the server: see server.sh.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$TREE"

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

# A server that was built without --enable-tap-tests (conda's) borrows the modules of another.
find_tap_modules() {
	local dir
	for dir in "$1/perl" /usr/{lib/postgresql/,pgsql-}*/lib/pgxs/src/test/perl; do
		[[ -e $dir/PostgreSQL/Test/Cluster.pm ]] && echo "$dir" && return
	done
}

run_tap() {
	say "TAP tests"
	local support modules
	support=$(dirname "$(pg_config --pgxs)")/../test
	if ! modules=$(find_tap_modules "$support"); then
		echo "SKIPPED: no PostgreSQL here was built with --enable-tap-tests"
		skipped=" The TAP tests were SKIPPED."
		return
	fi
	# PostgreSQL 15 reads TESTDIR, later versions the other two.
	TESTDIR=$SANDBOX TESTDATADIR=$SANDBOX/tmp_check TESTLOGDIR=$SANDBOX/tmp_check/log \
		PG_REGRESS=$support/regress/pg_regress PG_TEST_TIMEOUT_DEFAULT=${TEST_TIMEOUT:-60} \
		prove --timer --jobs "${TEST_JOBS:-3}" -I "$modules" -I test/lib "$@"
}

# add_files SUITE: a folder's name or a file's whole name means only that folder or file.
add_files() {
	local name pattern matches
	name=$(basename "$1" .pl)
	for pattern in "*/t/$name/*.pl" "*/$name.pl"; do
		mapfile -t matches < <(find test/t -path "$pattern" | sort)
		((${#matches[@]} == 0)) || break
	done
	((${#matches[@]} > 0)) || mapfile -t matches < <(find test/t -name "*$name*.pl" | sort)
	((${#matches[@]} > 0)) || die "no test is named like $1"
	files+=("${matches[@]}")
}

mapfile -t TAP_FILES < <(find test/t -name '*.pl' | sort)
read -ra suites <<<"${*:-${TESTS:-unit installcheck tap}}"
others=()
files=()
for suite in "${suites[@]}"; do
	case $suite in
	unit | installcheck) others+=("$suite") ;;
	tap) files+=("${TAP_FILES[@]}") ;;
	*) add_files "$suite" ;;
	esac
done

# Logs and data directories are named after their test, so two of one name would share them.
mapfile -t files < <(printf '%s\n' "${files[@]}" | awk 'NF && !seen[$0]++')
twins=$(basename --multiple "${TAP_FILES[@]}" | sort | uniq --repeated)
[[ -z $twins ]] || die "several tests are named $twins"

"$SCRIPT_DIR/libraries.sh" "${files[@]}"
"$SCRIPT_DIR/observers.sh" "${files[@]}"
"$SCRIPT_DIR/released.sh"
enter_sandbox "$@"

failed=()
skipped=
for suite in "${others[@]}"; do "run_$suite" || failed+=("$suite"); done
((${#files[@]} == 0)) || run_tap "${files[@]}" || failed+=(tap)

((${#failed[@]} == 0)) || die "failed suites: ${failed[*]}"
say "Passed.$skipped"
