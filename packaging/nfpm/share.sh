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
cat >"$dir/changelog.yaml" <<EOF
- semver: "$VERSION-1"
  date: $(date -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)
  packager: lastout maintainers <maintainers@lastout.invalid>
  changes:
    - note: Built from the source tree; its git history lists the changes.
EOF
gzip -9n "$dir"/man/* "$dir/changelog"

# The end of the rpm's nfpm.yaml. nfpm expands no pattern for documentation, and
# its one changelog setting would misname the deb's.
{
	for page in "$dir"/man/*; do
		echo "  - {src: $page, dst: /usr/share/man/man1/${page##*/}, type: doc, file_info: *file}"
	done
	echo "changelog: $dir/changelog.yaml"
} >"$dir/rpm.yaml"
