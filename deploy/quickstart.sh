#!/usr/bin/env bash
# Installs what is missing, builds in $MESHPLAN_BUILD (default: build), starts a daemon on a private
# socket, and has 8 MPI workers ask it for plans and run them.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${MESHPLAN_BUILD:-build}

echo "[1/3] Checking the packages that the build needs"
deploy/install-packages.sh build mpi

echo "[2/3] Building in $build, which takes a minute or two the first time"
if ! log=$(cmake -B "$build" -DMESHPLAN_DAEMON=ON -DMESHPLAN_MPI=ON 2>&1 &&
    cmake --build "$build" --parallel "$(nproc)" --target meshpland meshplan_cli mpi_worker 2>&1); then
    printf '%s\nquickstart: the build failed\n' "$log" >&2
    exit 1
fi

echo "[3/3] Starting meshpland on a private socket, and 8 MPI workers (examples/mpi/worker.c)"
programs=$(realpath "$build/bin")
PATH=$programs:$PATH MESHPLAN_LOG_LEVEL=warn \
    deploy/with-meshpland.sh deploy/local-mpirun.sh 8 mpi_worker </dev/null

cat <<END

Next, ask for a plan of your own:
  export PATH=$(printf %q "$programs"):\$PATH
  meshplan plan --mesh dp=2,tp=4 --shape 8192,8192 --from dp,tp --to tp,dp
END
