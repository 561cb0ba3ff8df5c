#!/bin/sh
# Make .venv and install the checkout in it, as `.` or `.[all]`. Does nothing if that is done and current.
set -eu
. scripts/common.sh

wanted=$1
stamp=.venv/installed.txt

if [ ! -e .venv ]; then
    python=$(find_python)
    say "Making .venv with $("$python" --version)"
    create_venv "$python" .venv
elif ! is_supported_python .venv/bin/python || [ ! -e .venv/bin/pip ]; then
    fail ".venv lacks pip, or Python 3.11 or newer. Delete .venv, then try again."
elif [ -n "${PYTHON:-}" ]; then
    python=$(find_python)
    [ "$("$python" -VV)" = "$(.venv/bin/python -VV)" ] ||
        fail ".venv has $(.venv/bin/python --version), which is not PYTHON=$python. Delete .venv, then try again."
fi

# The path counts too: an editable install names it.
inputs=$({ pwd -P; cat pyproject.toml constraints.txt; } | cksum)
case $(cat "$stamp" 2>/dev/null || true) in
    "$inputs $wanted" | "$inputs .[all]") exit 0 ;;
esac
say "Installing into .venv: pip install -c constraints.txt -e '$wanted'"
.venv/bin/python -m pip install --disable-pip-version-check --quiet -c constraints.txt -e "$wanted"
say "It now has: $(.venv/bin/python -m pip list --disable-pip-version-check --format=freeze | tr '\n' ' ')"
echo "$inputs $wanted" >"$stamp"
