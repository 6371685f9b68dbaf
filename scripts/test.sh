#!/bin/sh
# Install the project with its test tools, and run the tests. Arguments go to pytest.
# Not in .venv: kernels cached there by a plain install would hide this editable one.
set -eu
cd "$(dirname "$0")/.."
python3 -m venv .venv-test
.venv-test/bin/pip install --quiet --editable ".[test]"
exec .venv-test/bin/pytest --numprocesses logical --maxprocesses 4 "$@"
