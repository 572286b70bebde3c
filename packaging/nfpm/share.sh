#!/bin/sh
# Usage: share.sh BINARY DIR
# Writes the packages' generated files to DIR. Needs VERSION and SOURCE_DATE_EPOCH.
set -eu
binary=$1
dir=$2
export TZ=UTC LC_ALL=C

rm -rf "$dir"
mkdir -p "$dir/man"
"$binary" man "$dir/man"
for shell in bash zsh fish; do
	"$binary" completion "$shell" >"$dir/completion.$shell"
done
cat >"$dir/changelog" <<EOF
lastout ($VERSION) unstable; urgency=medium

  * Built from the source tree; its git history lists the changes.

 -- lastout maintainers <maintainers@lastout.invalid>  $(date -R -d "@$SOURCE_DATE_EPOCH")
EOF
gzip -9n "$dir"/man/* "$dir/changelog"
