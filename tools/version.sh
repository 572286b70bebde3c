#!/bin/sh
# Prints the checkout's version in a form that dpkg and rpm both sort correctly:
#   tag v1.2.3          1.2.3
#   tag v1.2.3-rc.1     1.2.3~rc.1
#   5 commits later     1.2.3+5.gabcdef012345
#   no tag, 9 commits   0.0.0+9.gabcdef012345
# Uncommitted changes add ".dirty".
set -eu

if ! commit=$(git rev-parse --short=12 HEAD 2>/dev/null); then
	echo 0.0.0+unknown
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || tag=
version=$(echo "${tag:-v0.0.0}" | sed 's/^v//; s/-/~/g')
count=$(git rev-list --count "${tag:+$tag..}HEAD")
dirty=$(git --no-optional-locks status --porcelain --untracked-files=no)
if [ "$count" -gt 0 ] || [ -n "$dirty" ]; then
	version="$version+$count.g$commit${dirty:+.dirty}"
fi
echo "$version"
