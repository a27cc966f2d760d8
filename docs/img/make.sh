#!/usr/bin/env bash
# Draws the manual's pictures again, into this directory or the one named.
set -euo pipefail
into=${1:-$(dirname "$0")}

draw() {
    "${MESHPLAN:-meshplan}" show --svg "${@:2}" >"$into/$1.svg"
}

draw tiles --mesh dp=2,tp=4 --shape 8,16 --layout dp,tp
draw tiles-copies --mesh dp=2,tp=4 --shape 8,16 --layout None,tp
draw tiles-nested --mesh dp=2,tp=4 --shape 16 --layout '(tp,dp)'
draw tiles-uneven --mesh a=2,b=2 --shape 5 --layout '(a,b)'
draw tiles-blocks --mesh tp=2 --shape 12 --layout '(3,tp)'
draw tiles-pending --mesh dp=2,tp=2 --shape 8,8 --layout 'dp,None;tp:sum'

draw all-gather --mesh dp=2,tp=2 --shape 8,8 --from dp,tp --to dp,None
draw all-to-all --mesh tp=4 --shape 8,8 --from tp,None --to None,tp
draw reduce-scatter --mesh tp=4 --shape 8,8 --from 'None,None;tp:sum' --to tp,None
draw exchange --mesh dp=2,tp=3 --shape 12,12 --from dp,tp --to tp,dp
draw collectives --mesh dp=2,tp=3 --shape 12,12 --from dp,tp --to tp,dp --steps collective
