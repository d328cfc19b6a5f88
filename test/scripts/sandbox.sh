#!/usr/bin/env bash
# Runs a command against a private PostgreSQL installation that has this extension installed.
#
# Usage: [PG_CONFIG=...] [OLD_PG_CONFIG=...] [CC=...] [COPT=...] sandbox.sh COMMAND...
#
# The working tree and the installation that PG_CONFIG names are copied to a scratch directory,
# $SANDBOX, and the command runs in the copy of the tree with the copied programs first on PATH.
# So nothing is installed system-wide, the checkout stays clean and runs do not disturb each other.
# Afterwards everything is stopped and removed, except the logs of a failed run.
# OLD_PG_CONFIG names a second installation to copy and install into, which is not put on PATH.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"

(($# > 0)) || die "usage: $0 COMMAND..."
pg_config=${PG_CONFIG:-pg_config}
have "$pg_config" || die "$pg_config not found; run $SCRIPT_DIR/packages.sh or set PG_CONFIG"

# PostgreSQL finds its files relative to its programs, so a copy with the same layout works.
copy_installation() {
	local option dir
	for option in --bindir --pkglibdir --sharedir --includedir-server; do
		dir=$("$pg_config" $option)
		mkdir -p "$SANDBOX/pg$dir"
		tar -C "$dir" --exclude=bitcode --exclude='saga_outbox*' -c . | tar -C "$SANDBOX/pg$dir" -x
	done
	for option in --includedir --pkgincludedir; do
		dir=$("$pg_config" $option)
		mkdir -p "$SANDBOX/pg$dir"
		cp --symbolic-link --update "$dir"/*.h "$SANDBOX/pg$dir" 2>/dev/null || true
	done
	dir=$("$pg_config" --libdir)
	mkdir -p "$(dirname "$SANDBOX/pg$dir")"
	[[ -e $SANDBOX/pg$dir ]] || ln -s "$dir" "$SANDBOX/pg$dir"
}

copy_tree() {
	mkdir "$SANDBOX/tree"
	# Status 1 only says that a file changed while it was read.
	{ tar -C "$TREE" --exclude=.git --exclude='*.o' --exclude='*.so' --exclude=./test/lint \
		--warning=no-file-changed -c . || (($? == 1)); } | tar -C "$SANDBOX/tree" -x
}

# The compiler that built the server may be absent, and ours may not know all of its warnings.
choose_compiler() {
	local flag
	compiler=${CC:-$("$pg_config" --cc)}
	have "${compiler%% *}" || compiler=gcc
	for flag in $("$pg_config" --cflags | grep -oE -- ' -W[a-z-]+'); do
		$compiler "$flag" -E -x c /dev/null &>/dev/null ||
			sed -i "s/ $flag / /" "$SANDBOX/pg$(dirname "$("$pg_config" --pgxs)")/../Makefile.global"
	done
}

# Some builds (conda's) were configured with a header that glibc has since merged into locale.h.
supply_xlocale() {
	local headers
	headers=$SANDBOX/pg$("$pg_config" --includedir-server)
	if grep -q '^#define HAVE_XLOCALE_H' "$headers/pg_config.h"; then
		echo '#include <locale.h>' >"$headers/xlocale.h"
	fi
}

set_environment() {
	local bindir
	bindir=$SANDBOX/pg$("$pg_config" --bindir)
	# Nothing may lead to a server of the user's own.
	unset "${!PG@}" MAKELEVEL MFLAGS MAKEOVERRIDES
	export PATH=$bindir:$PATH PG_CONFIG=$bindir/pg_config HOME=$SANDBOX TMPDIR=$SANDBOX/tmp
	export MAKEFLAGS="--no-print-directory -- with_llvm=no PG_CONFIG=$PG_CONFIG CC=${compiler// /\\ }"
	mkdir "$TMPDIR"
}

# The server refuses to run as root.
drop_privileges() {
	as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env USER=nobody)
	# A version manager keeps Node.js in root's home, which other users cannot enter.
	if have node && ! "${as_user[@]}" test -x "$(command -v node)"; then
		cp "$(command -v node)" "$(dirname "$PG_CONFIG")"
	fi
	chown -R --no-dereference nobody: "$SANDBOX"
}

# Some builds (conda's) keep their paths wherever they are copied. For those, the copies are mounted
# over the originals, in a mount namespace that only the sandbox's processes see.
mount_over_original() {
	local option
	in_namespace+=(unshare --mount)
	((EUID == 0)) || in_namespace+=(--map-current-user --keep-caps)
	for option in --pkglibdir --sharedir --includedir-server; do
		# shellcheck disable=SC2016 # expanded by the inner shell
		in_namespace+=(sh -c 'mount --bind "$SANDBOX/pg$0" "$0" && exec "$@"' "$("$pg_config" $option)")
	done
}

# add_installation PG_CONFIG: sets $copy to the copy's.
add_installation() {
	local pg_config=$1
	say "Building against a private copy of $("$pg_config" --version)" >&2
	copy_installation
	choose_compiler
	supply_xlocale
	copy=$SANDBOX/pg$("$pg_config" --bindir)/pg_config
	[[ $("$copy" --sharedir) == "$SANDBOX"/* ]] || mount_over_original
}

install_extension() {
	local goal
	for goal in clean all install; do run make --silent -j2 PG_CONFIG="$1" $goal >&2; done
}

# In a process group of its own, so that one signal reaches all that it starts.
run() {
	setsid "${in_namespace[@]}" "${as_user[@]}" "$@" <&0 &
	group=$!
	wait "$group"
}

# Servers leave the process group. A stale pid file may name a stranger, hence the directory check.
stop_servers() {
	local file pid
	while read -r file; do
		pid=$(head -1 "$file") || continue
		[[ /proc/$pid/cwd -ef $(dirname "$file") ]] || continue
		kill -QUIT "$pid" || continue
		for _ in {1..200}; do
			[[ -e /proc/$pid/cwd ]] || break
			sleep 0.05
		done
	done < <(find "$SANDBOX" -name postmaster.pid)
}

keep_logs() {
	mkdir -m 700 "$SANDBOX-logs"
	find "$SANDBOX" -path "$SANDBOX/pg" -prune -o -type f \
		\( -name '*.log' -o -name 'regress_log_*' -o -name '*.diffs' -o -name '*.out' \) \
		-not -path '*/expected/*' -exec cp --backup=numbered -t "$SANDBOX-logs" {} +
	echo "Logs are kept in $SANDBOX-logs"
}

clean_up() {
	local status=$?
	trap '' INT TERM HUP PIPE
	set +e
	{
		[[ -z $group ]] || { kill -TERM -- "-$group" && wait "$group"; }
		stop_servers
	} 2>/dev/null
	((status == 0)) || keep_logs >&2
	rm -rf "$SANDBOX"
	exit "$status"
}

as_user=()
in_namespace=()
group=
SANDBOX=$(realpath "$(mktemp -d -t saga_outbox.XXXXXX)")
export SANDBOX
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

if [[ -n ${OLD_PG_CONFIG:-} ]]; then
	add_installation "$OLD_PG_CONFIG"
	OLD_PG_CONFIG=$copy
fi
add_installation "$pg_config"
copy_tree
set_environment
((EUID != 0)) || drop_privileges
cd "$SANDBOX/tree"
[[ -z ${OLD_PG_CONFIG:-} ]] || install_extension "$OLD_PG_CONFIG"
install_extension "$PG_CONFIG"
run "$@"
