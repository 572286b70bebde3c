package render

import (
	"bytes"
	"strings"
	"time"
)

// width is the number of cells between a chart's start and the end of its span.
const width = 32

const (
	markWaiting  = '.'
	markHook     = '~'
	markDrain    = '='
	markKill     = 'X'
	markOpen     = '>'
	markReserve  = ':'
	markDeadline = '|'
	// skip stands for the time left out between a short chart and a far deadline.
	skip = " // "
)

// Legend explains the marks of a timeline.
const Legend = ". running  ~ preStop  = stopping  X SIGKILL  : apps' deadline  | deadline"

var markColours = map[byte]Colour{markHook: cyan, markDrain: Green, markKill: Red, markReserve: Yellow, markDeadline: Yellow}

// chart maps times to the cells of a row.
type chart struct {
	start, deadline time.Time
	span            time.Duration
}

// newChart spans the whole budget, unless that would leave the bars too short to read.
func newChart(start, end, deadline time.Time, span time.Duration) chart {
	took, budget := end.Sub(start), deadline.Sub(start)
	switch {
	case span > 0:
	case budget > 4*took:
		span = (took + took/8).Truncate(time.Second) + time.Second
	default:
		span = budget
	}
	return chart{start, deadline, max(span, took, time.Second)}
}

func (c chart) covers(t time.Time) bool {
	return t.Sub(c.start) <= c.span
}

func (c chart) cell(t time.Time) int {
	return int(min(max(float64(t.Sub(c.start))/float64(c.span), 0), 1)*width + 0.5)
}

// row returns an empty row with its budget line.
func (c chart) row() []byte {
	row := bytes.Repeat([]byte{' '}, width+1)
	if !c.covers(c.deadline) {
		return append(append(row, skip...), markDeadline)
	}
	row[c.cell(c.deadline)] = markDeadline
	return row
}

// fill marks from one time to another, in one cell at least.
func (c chart) fill(row []byte, from, to time.Time, mark byte) {
	first := c.cell(from)
	for i := first; i < max(c.cell(to), first+1); i++ {
		row[i] = mark
	}
}

// axis labels the start, the deadline and, where there is room, further times.
func (c chart) axis(more ...time.Time) string {
	axis := bytes.Repeat([]byte{' '}, 2*width)
	label := func(cell int, t time.Time) {
		text := Seconds(t.Sub(c.start).Seconds())
		from := max(0, cell+1-len(text))
		if len(bytes.TrimSpace(axis[max(0, from-1):from+len(text)+1])) == 0 {
			copy(axis[from:], text)
		}
	}
	label(0, c.start)
	label(bytes.IndexByte(c.row(), markDeadline), c.deadline)
	for _, t := range append(more, c.start.Add(c.span)) {
		if c.covers(t) {
			label(c.cell(t), t)
		}
	}
	return strings.TrimRight(string(axis), " ")
}

// paintRow colours each run of marks.
func (s Style) paintRow(row []byte) string {
	var b strings.Builder
	for len(row) > 0 {
		rest := bytes.TrimLeft(row, string(row[:1]))
		b.WriteString(s.Paint(markColours[row[0]], string(row[:len(row)-len(rest)])))
		row = rest
	}
	return b.String()
}
