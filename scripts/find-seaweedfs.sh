#!/bin/sh
# Print where SeaweedFS's `weed` is: $WEED, or on the PATH, or else in .venv, where conda-forge's build is installed.
set -eu
. scripts/common.sh

folder=$(pwd -P)/.venv/seaweedfs

if [ -n "${WEED:-}" ]; then
    have "$WEED" || fail "WEED=$WEED is not a program."
    realpath "$(command -v "$WEED")"
    exit
fi
command -v weed && exit
if [ ! -x "$folder/bin/weed" ]; then
    have micromamba ||
        fail "This needs SeaweedFS. Install micromamba, which fetches it, or name your own: make soak-seaweedfs WEED=/path/to/weed"
    say "Installing SeaweedFS into .venv/seaweedfs with micromamba"
    micromamba create -q -y -p "$folder" -c conda-forge seaweedfs >&2 || fail "SeaweedFS could not be installed."
fi
echo "$folder/bin/weed"
