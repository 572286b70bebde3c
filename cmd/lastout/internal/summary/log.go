package summary

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/lastout/lastout/daemon/control"
	"github.com/lastout/lastout/internal/textfile"
)

// maxLogMiB holds some 40,000 terminations.
const maxLogMiB = 64

// ReadLog returns the terminations in the daemon's log. A line may have a prefix,
// as from journalctl or kubectl logs. Other lines are passed over, and damaged
// lists the numbers of those that speak of a termination but cannot be read.
func ReadLog(r io.Reader) (terminations []control.Termination, damaged []int, err error) {
	data, err := textfile.Read(r, maxLogMiB)
	if err == nil {
		data, err = textfile.Decode(data)
	}
	if err != nil {
		return nil, nil, err
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		start := bytes.IndexByte(line, '{')
		if start < 0 || !bytes.Contains(line, []byte(`"`+control.ReportMessage+`"`)) {
			continue
		}
		var entry struct{ Report *control.Termination }
		if json.Unmarshal(line[start:], &entry) != nil || entry.Report == nil {
			damaged = append(damaged, number)
			continue
		}
		terminations = append(terminations, *entry.Report)
	}
	if len(terminations) == 0 {
		return nil, nil, fmt.Errorf(`no whole line of JSON has "msg":%q and a "report"; give the daemon's log as it wrote it`, control.ReportMessage)
	}
	return terminations, damaged, nil
}
