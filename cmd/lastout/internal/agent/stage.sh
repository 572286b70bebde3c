#!/bin/sh
# Usage: stage.sh BINARY DIR ARGS...
# Runs a copy of BINARY from DIR, and leaves nothing of it behind.
binary=$1 dir=$2
shift 2
copy=$dir/.lastout-staged
trap 'rm -f "$copy"; case $dir in */lastout) rmdir "$dir" 2>/dev/null ;; esac' EXIT
mkdir -p "$dir" && rm -f "$copy" && cat "$binary" >"$copy" && chmod 700 "$copy" && "$copy" "$@"
