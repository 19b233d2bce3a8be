#!/usr/bin/env bash
# Write the two lock files from pyproject.toml. Needs uv. Pass --upgrade to move to newer releases.
set -euo pipefail
cd "$(dirname "$0")/.."
lock=(uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate
  --custom-compile-command scripts/lock.sh "$@" pyproject.toml)

"${lock[@]}" --output-file requirements.lock
"${lock[@]}" --extra run --group dev --constraint requirements.lock --output-file requirements-dev.lock
