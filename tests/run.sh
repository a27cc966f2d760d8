#!/usr/bin/env bash
# Installs what the tests need, builds in $MESHPLAN_BUILD (default: build-tests) and runs them all.
set -euo pipefail
cd "$(dirname "$0")/.."
export MESHPLAN_BUILD=${MESHPLAN_BUILD:-build-tests}

deploy/install-packages.sh build mpi python package test
python=$(tests/python-env.sh)
tests/build.sh "$MESHPLAN_BUILD" -DMESHPLAN_MPI=ON -DMESHPLAN_PYTHON=ON

status=0
ctest --test-dir "$MESHPLAN_BUILD" --parallel "$(nproc)" --output-on-failure || status=1
PATH=$PATH:$(dirname "$python") "$python" -m pytest || status=1
exit $status
