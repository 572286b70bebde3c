#!/bin/sh
# Written by "lastout gate enable", removed by "lastout gate disable".
#
# A systemd generator that adds $LASTOUT_KUBELET_ARGS to the end of the
# kubelet's command, where a flag beats every other flag and config file.
# systemd runs it whenever it reads unit files, so the copy is never stale. It
# is a script so that it works while lastout's binary does not. When in doubt it
# writes nothing, and the kubelet dials its runtime directly.

set -u
export LC_ALL=C
out=$1/kubelet.service.d
root=${LASTOUT_ROOT-}
dirs="/etc/systemd/system.control /run/systemd/system.control /etc/systemd/system /run/systemd/system
/usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system"

# Prints the file of this name that systemd would use.
strongest() {
	for dir in $dirs; do
		if [ -e "$root$dir/$1" ]; then
			cat "$root$dir/$1"
			printf '\n\n'
			return
		fi
	done
}

unit() {
	strongest kubelet.service
	for dir in $dirs; do
		for file in "$root$dir"/kubelet.service.d/*.conf; do
			printf '%s\n' "${file##*/}"
		done
	done | sort -u | while IFS= read -r name; do
		strongest "kubelet.service.d/$name"
	done
}

# Drops comments, joins continued lines, and keeps the last ExecStart=.
command=$(unit | tr -d '\r' | sed '/^[[:space:]]*[#;]/d' |
	sed -e :join -e '/\\$/{' -e N -e 's/\\\n/ /' -e 'b join' -e '}' |
	sed -n 's/^[[:space:]]*ExecStart[[:space:]]*=[[:space:]]*//p' | tail -n 1)

case ${command%%[[:space:]]*} in
[@:]*) exit 0 ;;
kubelet | */kubelet) ;;
*) exit 0 ;;
esac

# shellcheck disable=SC2016 # systemd expands the variable
mkdir -p "$out" &&
	printf '[Service]\nExecStart=\nExecStart=%s $LASTOUT_KUBELET_ARGS\n' "$command" >"$out/lastout.tmp" &&
	mv "$out/lastout.tmp" "$out/zzz-lastout.conf"
