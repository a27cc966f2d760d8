#!/usr/bin/env bash
# tests/fuzz/run.sh [SECONDS [TARGET...]]: runs each libFuzzer target, or the named ones, for that
# long (default: 10) under ASan and UBSan. Corpora, logs and finds stay in build-fuzz/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
seconds=${1:-10}
all=$(basename -s .c tests/fuzz/fuzz_*.c | sed 's/^fuzz_//')
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets <<<"$all"

tests/build.sh build-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 \
    -DMESHPLAN_SANITIZE=address,undefined,fuzzer-no-link \
    -DMESHPLAN_DAEMON=OFF -DMESHPLAN_MPI=OFF -DMESHPLAN_PYTHON=OFF \
    fuzz_seeds "${targets[@]/#/fuzz_}"

mkdir -p build-fuzz/fuzz
cd build-fuzz/fuzz
xargs mkdir -p <<<"$all"
../bin/fuzz_seeds
cat "$root"/tests/cases/{every_method,hard,operators_hard}.jsonl |
    sed -E 's/,"(at_most|outputs":\[\{|local_shape|error).*/}/' | split -l 1 - batch/seed-
for layout in 'dp,None;tp:sum' '(3,tp,dp),-' "P(('dp', 'tp'), None)" '_S(0, 2),S(0)' 'map:(1,0),-1'; do
    printf 'dp=2,tp=2\n%s\n12,5' "$layout" >"notation/seed-${#layout}"
done
{
    cat "$root/tests/cli/fixtures/rules-v1.json"
    printf '\0{"__metadata__":{}'
    printf ',"%s":{"dtype":"BF16","shape":%s}' a.inv_freq '[4]' norm '[8]' \
        layers.2.k.weight '[8,8]' layers.2.q.weight '[16,8]'
    printf '}'
} >manifest/seed

failed=0
for target in "${targets[@]}"; do
    if "../bin/fuzz_$target" "$target" -max_total_time="$seconds" -max_len=4096 -timeout=120 \
        -dict="$root/tests/fuzz/words.dict" -artifact_prefix="$target-" >"$target.log" 2>&1; then
        printf '%-12s %s\n' "$target" "$(grep '^Done' "$target.log")"
    else
        grep -v '^#[0-9]' "$target.log" | head -n 60 || true
        echo "$target: FAILED; to repeat it: build-fuzz/bin/fuzz_$target build-fuzz/fuzz/FILE"
        failed=1
    fi
done
exit $failed
