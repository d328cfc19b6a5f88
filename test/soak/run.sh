#!/usr/bin/env bash
# Runs a mixed load through crashes and checks its history: see docs/soak.md.
#
# Usage: make soak [KILLS=100] [MESSAGES=100000] [SEED=1] [BREAK=name] [PLAN=random|maintenance|points|memory]
#
# With REPORT=file, the counts and violations are also written there as JSON.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/../scripts/lib.sh"
"$SCRIPT_DIR/libraries.sh" "$TREE/test/t/soak/short_soak.pl"
enter_sandbox "$@"

# In namespaces of its own, any user can mount the file systems that the run makes full.
namespaces=(unshare --mount --map-current-user --keep-caps)
export MAY_MOUNT=yes
if ! "${namespaces[@]}" mount -t tmpfs trial "$TMPDIR" 2>/dev/null; then
	namespaces=()
	MAY_MOUNT=
fi
exec "${namespaces[@]}" node "$TREE/test/soak/main.mjs"
