#!/usr/bin/env bash
# Puts the source of the previous release in test/released.tar, for Outbox::Released to build.
# Without git's history there is none, and the tests that need it say that they were skipped.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$TREE"

commit=747125b # 0.1.0
[[ -z ${SANDBOX:-} ]] && git cat-file -e "$commit" 2>/dev/null || exit 0

# Another run may be copying the file, so one that is current is left alone.
if [[ ! -s test/released.tar || $(git get-tar-commit-id <test/released.tar) != "$commit"* ]]; then
	git archive --output=test/released.tar "$commit" Makefile saga_outbox.control sql src
fi
