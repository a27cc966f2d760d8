#!/usr/bin/env bash
# Makes the tests' Python environment, or brings it up to date, and prints its interpreter.
# Arguments name further requirement files. The environment is kept in $MESHPLAN_TOOLS.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
tools=${MESHPLAN_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/meshplan}
python=$tools/python/bin/python

mkdir -p "$tools"
exec 9>"$tools/lock"
flock 9

if ! "$python" -c 'import pip' 2>/dev/null; then
    rm -rf "$tools/python"
    if command -v micromamba >/dev/null; then
        # Debian has no grpcurl or kustomize. Without them, the tests that need them are skipped.
        torch=$(sed -n 's/^torch==//p' "$root/tests/requirements.txt")
        micromamba create -q -y -p "$tools/python" -c conda-forge \
            python=3.13 pip "pytorch-cpu=$torch" grpcurl kustomize
    else
        echo "Without micromamba, pip installs PyTorch, by default with 6 GB of CUDA libraries that"
        echo "no test needs. docs/development.md tells how to avoid that."
        "$root/deploy/install-packages.sh" python
        /usr/bin/python3 -m venv "$tools/python"
    fi >&2
fi

export PIP_ROOT_USER_ACTION=ignore
for requirements in "$root/tests/requirements.txt" "$@"; do
    installed=$tools/python/installed-$(sha256sum <"$requirements" | cut -c1-16)
    if [ ! -e "$installed" ]; then
        "$python" -m pip install -q -r "$requirements" >&2
        touch "$installed"
    fi
done
echo "$python"
