#!/usr/bin/env bash
# Runs a command beside a daemon of its own, which it finds through MESHPLAN_SOCKET, and exits as
# the command does. The daemon takes its options from MESHPLAN_* variables.
set -euo pipefail
if [ $# -eq 0 ] || [ "$1" = --help ]; then
    echo "usage: with-meshpland COMMAND [ARGUMENT...]" >&2
    exit 2
fi

# Not in TMPDIR, which on clusters is often shared between nodes, or too long for a socket.
directory=$(mktemp -d /tmp/meshplan-job-XXXXXX)
export MESHPLAN_SOCKET=$directory/meshplan.sock
meshpland &
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon" || true; rm -rf "$directory"' EXIT

until meshplan --server "unix:$MESHPLAN_SOCKET" health >/dev/null 2>&1; do
    kill -0 "$daemon" 2>/dev/null || exit 1
    sleep 0.02
done

# Slurm signals a whole step; having traps makes this script outlive the command's clean-up.
trap : TERM INT USR1 USR2
"$@"
