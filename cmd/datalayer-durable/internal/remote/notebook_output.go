package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
)

// outagePatience is how long the rest of an ended run's output is waited for, while the server doesn't answer.
const outagePatience = 5 * time.Second

// liveOutput prints a notebook run's stream.
type liveOutput struct {
	out, progress io.Writer
	// number is that of the last cell announced, and midLine says that its output doesn't end with a newline.
	number      int
	midLine     bool
	unavailable atomic.Bool
}

func (l *liveOutput) follow(items iter.Seq2[wire.Event, error]) {
	defer l.endLine()
	for item, err := range items {
		var event notebook.Event
		switch outage := errors.Is(err, wire.ErrUnavailable); {
		case l.unavailable.Swap(outage) && outage, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		case outage:
			l.say("%s; still trying", printable(err.Error()))
		case err != nil:
			l.say("Output can't be shown as it comes: %s", printable(err.Error()))
		case json.Unmarshal(item.Value, &event) == nil:
			l.show(event)
		}
	}
}

// awaitEnd returns once follow has, which closes shown.
func (l *liveOutput) awaitEnd(shown <-chan struct{}, stop func()) {
	for {
		select {
		case <-shown:
			return
		case <-time.After(outagePatience):
			if l.unavailable.Load() {
				stop()
			}
		}
	}
}

func (l *liveOutput) show(event notebook.Event) {
	switch {
	case event.Type == notebook.CellBegan && event.Number != l.number:
		l.number = event.Number
		first, _, _ := strings.Cut(strings.TrimSpace(event.Source), "\n")
		l.say("[%d/%d] %.70s", event.Number, event.Of, printable(strings.TrimSpace(first)))
	case event.Output != nil:
		if event.Output.Type != jupyter.Stream {
			l.endLine()
		}
		text := outputText(*event.Output)
		l.midLine = !strings.HasSuffix(text, "\n")
		_, _ = io.WriteString(l.out, text)
	}
}

func (l *liveOutput) say(format string, args ...any) {
	l.endLine()
	_, _ = fmt.Fprintf(l.progress, format+"\n", args...)
}

func (l *liveOutput) endLine() {
	if l.midLine {
		_, _ = io.WriteString(l.out, "\n")
	}
	l.midLine = false
}

var (
	colours = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	inLine  = regexp.MustCompile(`[^\n\r\t]+`)
)

// outputText is an output for a terminal. Only a stream's may lack a last newline.
func outputText(output jupyter.Output) string {
	text := output.PlainText()
	switch {
	case len(output.Traceback) > 0:
		text = strings.Join(output.Traceback, "\n")
	case text == "" && len(output.Data) > 0:
		text = "<" + strings.Join(slices.Sorted(maps.Keys(output.Data)), ", ") + ">"
	}
	if output.Type != jupyter.Stream {
		text += "\n"
	}
	return inLine.ReplaceAllStringFunc(colours.ReplaceAllString(text, ""), printable)
}

// outputs shows what a cell has put out, or sums up a notebook.
func (r *report) outputs(result notebook.Result) {
	if result.Notebook != nil {
		r.row(fmt.Sprintf("Ran %d code cells. --json has the notebook.", result.Cells))
	}
	var text strings.Builder
	for _, output := range result.Outputs {
		text.WriteString(outputText(output))
	}
	for line := range strings.Lines(text.String()) {
		r.row(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
}
