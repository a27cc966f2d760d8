#!/usr/bin/env bash
# tests/build.sh DIRECTORY [-DOPTION=VALUE...] [TARGET...]: builds with the tests, quietly.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$1
shift

options=(-DMESHPLAN_TESTS=ON -DMESHPLAN_WERROR=ON)
targets=()
for argument; do
    case $argument in
    -D*) options+=("$argument") ;;
    *) targets+=("$argument") ;;
    esac
done
[ -e "$build/CMakeCache.txt" ] || options+=(-G Ninja)
cmake -S "$root" -B "$build" "${options[@]}" >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]:-all}" |
    { grep -v '^\[[ 0-9/%]*\] ' || true; } >&2
