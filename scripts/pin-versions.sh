#!/bin/sh
# Rewrite constraints.txt with the newest versions that satisfy pyproject.toml.
set -eu
. scripts/common.sh

python=$(find_python)
# What the oldest supported Python accepts, newer ones do too; the reverse is often false.
[ "$(python_version "$python")" = 3.11 ] || fail "Pin with Python 3.11: make constraints PYTHON=python3.11"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
say "Installing '.[all]' into a temporary environment"
create_venv "$python" "$scratch/venv"
"$scratch/venv/bin/pip" install --disable-pip-version-check --quiet '.[all]'
{
    echo "# The versions that are tested. Rewritten by \`make constraints\`."
    "$scratch/venv/bin/pip" list --format=freeze --exclude workstead --exclude pip --exclude setuptools
} >"$scratch/constraints.txt"
cp "$scratch/constraints.txt" constraints.txt
say "Wrote constraints.txt"
