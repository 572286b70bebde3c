package shutdown

import (
	"path"
	"slices"
	"strings"
)

// The chores, each named as its entry in the catalogue.
const (
	choreTail    = "log-tail"
	choreKubectl = "kubectl-proxy"
)

// ReadChore names the catalogue entry that a container's command and arguments fit, or
// returns "". It tells what a helper does whose image, given as in [Container.Image], is only
// a toolbox. The arguments themselves are not kept, since they may hold secrets.
func ReadChore(image string, args []string) string {
	all := commands(args)
	runs := func(words ...string) bool {
		return slices.ContainsFunc(all, func(c []string) bool { return len(c) >= len(words) && slices.Equal(c[:len(words)], words) })
	}
	// A script that starts its program and then follows that program's log is an app.
	onlyTails := !slices.ContainsFunc(all, func(c []string) bool { return !slices.Contains(aroundTail, c[0]) })
	switch {
	case onlyTails && slices.ContainsFunc(all, followsFile):
		return choreTail
	case len(all) == 1 && (runs("kubectl", "proxy") || path.Base(image) == "kubectl" && runs("proxy")):
		return choreKubectl
	}
	return ""
}

// aroundTail are the commands with which a script waits for a file, and follows it.
var aroundTail = []string{"tail", "sleep", "touch", "mkdir", "echo", "set", "trap", "wait", "test", "[", "[[", "true", "done", "fi"}

// followsFile reports whether a command is a tail that follows a file. One that follows
// /dev/null only keeps its container alive.
func followsFile(command []string) bool {
	return command[0] == "tail" && !slices.Contains(command, "/dev/null") && slices.ContainsFunc(command, func(word string) bool {
		return strings.HasPrefix(word, "--follow") || strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.ContainsAny(word, "fF")
	})
}
