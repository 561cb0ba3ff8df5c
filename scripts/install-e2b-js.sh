#!/bin/sh
# Install E2B's JavaScript SDK under .cache/, for the tests. Does nothing if that is done and current.
# After changing its version, run this in tests/sandboxes/js:
#   npm install --package-lock-only --omit-lockfile-registry-resolved
set -eu
. scripts/common.sh

from=tests/sandboxes/js
to=.cache/e2b-js

if ! cmp -s $from/package-lock.json $to/installed.json; then
    say "Installing E2B's JavaScript SDK into $to with npm"
    mkdir -p $to
    cp $from/package.json $from/package-lock.json $to
    npm ci --prefix $to --ignore-scripts --no-audit --no-fund --loglevel error
    cp $from/package-lock.json $to/installed.json
fi
