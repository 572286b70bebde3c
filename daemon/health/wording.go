package health

import (
	"errors"
	"regexp"
	"syscall"
)

// volatile matches what differs between two tries that fail alike: the local end
// of a connection, a request's query, and the present time.
var volatile = regexp.MustCompile(`\S+:\d+->|\?[^\s"]+|\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+) `)

// cause words the error of something that is tried again and again, so that a
// problem's message does not change with each try.
func cause(err error) string {
	return volatile.ReplaceAllString(err.Error(), "")
}

// rootCause is cause for errors that name a different file each time.
func rootCause(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return cause(err)
}
