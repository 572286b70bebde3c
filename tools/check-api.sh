#!/usr/bin/env bash
# Fails if the exported Go API breaks a promise of any release stored in tools/api.
#
#   tools/check-api.sh             compare this tree with each stored release
#   tools/check-api.sh store REV   store the API of a release
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
apidiff=$(go -C tools tool -n apidiff)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ $# -eq 2 && $1 == store ]]; then
  mkdir "$scratch/tree"
  # The packages under test/ are promised to nobody.
  git archive "$2" -- . ':!test' | tar -x -C "$scratch/tree"
  (cd "$scratch/tree" && "$apidiff" -m -w "$scratch/api" "$module")
  gzip -9n <"$scratch/api" >"tools/api/$2.gz"
  exit
elif [[ $# -ne 0 ]]; then
  echo "usage: $0 [store REV]" >&2
  exit 2
fi

status=0
for stored in tools/api/*.gz; do
  release=$(basename "$stored" .gz)
  gzip -dc "$stored" >"$scratch/api"
  # apidiff succeeds whatever it finds, and lists each internal package that it skips.
  if ! breaks=$("$apidiff" -m -incompatible "$scratch/api" "$module" 2>"$scratch/log"); then
    grep -v '^Ignoring internal package' "$scratch/log" >&2
    exit 1
  fi
  if [[ -n $breaks ]]; then
    printf 'These changes break code that uses release %s:\n%s\n' "$release" "$breaks" >&2
    status=1
  else
    echo "The Go API is compatible with release $release."
  fi
done
exit "$status"
