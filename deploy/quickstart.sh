#!/usr/bin/env bash
# Installs what is missing, builds in $MESHPLAN_BUILD (default: build), starts a daemon on a private
# socket, and has 8 MPI workers ask it for plans and run them.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${MESHPLAN_BUILD:-build}

scratch=$(mktemp -d)
daemon=
clean_up() {
    if [ -n "$daemon" ] && kill "$daemon" 2>/dev/null; then
        wait "$daemon" || true
    fi
    rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
    cat "$scratch/log" >&2
    echo "quickstart: $1" >&2
    exit 1
}

echo "[1/4] Checking the packages that the build needs"
deploy/install-packages.sh build mpi

echo "[2/4] Building in $build"
{
    cmake -B "$build" -DMESHPLAN_DAEMON=ON -DMESHPLAN_MPI=ON &&
        cmake --build "$build" --parallel "$(nproc)" --target meshpland meshplan_cli mpi_worker
} >"$scratch/log" 2>&1 || fail "the build failed"

echo "[3/4] Starting meshpland on a private socket"
export MESHPLAN_SOCKET=$scratch/meshplan.sock
"$build/bin/meshpland" --socket "$MESHPLAN_SOCKET" >"$scratch/log" 2>&1 &
daemon=$!
deadline=$((SECONDS + 60))
until "$build/bin/meshplan" --server "unix:$MESHPLAN_SOCKET" health >/dev/null 2>&1; do
    if ! kill -0 "$daemon" 2>/dev/null || [ "$SECONDS" -ge "$deadline" ]; then
        fail "meshpland did not start"
    fi
    sleep 0.05
done

echo "[4/4] Launching 8 MPI workers (examples/mpi/worker.c)"
deploy/local-mpirun.sh 8 "$build/bin/mpi_worker" </dev/null || fail "the workers failed"

cat <<END

Next, ask for a plan of your own:
  $build/bin/meshplan plan --mesh dp=2,tp=4 --shape 8192,8192 --from dp,tp --to tp,dp
END
