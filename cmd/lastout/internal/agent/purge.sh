#!/bin/sh
# Usage: purge.sh ROOT
# Removes what a daemon leaves on a node. It is a script because a node that ran
# the daemon in a pod has no lastout binary, and a pod cannot remove the
# directories that it has mounted.
set -e
lock=$1/run/lastout/daemon.lock
if [ -e "$lock" ] && ! flock -n "$lock" true; then
	echo "Another daemon acts on this node, so the state stays."
	exit
fi
rm -rf "$1/run/lastout" "$1/var/lib/lastout"
rmdir "$1/etc/lastout" 2>/dev/null || true
if [ -e "$1/run/systemd/logind.conf.d/zz-lastout.conf" ]; then
	rm "$1/run/systemd/logind.conf.d/zz-lastout.conf"
	rmdir "$1/run/systemd/logind.conf.d" 2>/dev/null || true
	[ -n "$1" ] || systemctl kill --kill-who=main --signal=HUP systemd-logind.service
fi
