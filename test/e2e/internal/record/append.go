package record

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Append adds an event to the record, from a container on the node.
func Append(name, kind string) error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		return err
	}
	file, err := os.OpenFile("/e2e/events", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%.3f %s %s\n", time.Duration(now.Nano()).Seconds(), name, kind)
	return errors.Join(err, file.Close())
}
