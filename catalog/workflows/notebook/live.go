package notebook

import (
	"context"
	"encoding/json"

	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Stream is the name of the run's stream of [Event].
const Stream = "output"

// The types of [Event], beside the kinds of jupyter.Change.
const (
	CellBegan = "cell"
	CellEnded = "end"
)

const (
	// maxLiveBytes bounds the outputs in a run's stream. A cell that clears its output can put out any amount.
	maxLiveBytes   = 64 << 20
	maxSourceBytes = 200
)

// Event is one item of a run's live output.
type Event struct {
	Type string `json:"type"`
	// Cell is an index into the executed notebook's cells.
	Cell int `json:"cell"`

	// These come with CellBegan, which is repeated when another worker takes the cell over. Number counts the cells
	// that are run, from 1, and Source is the beginning of the code.
	CellID string `json:"cell_id,omitempty"`
	Number int    `json:"number,omitempty"`
	Of     int    `json:"of,omitempty"`
	Source string `json:"source,omitempty"`

	Output    *jupyter.Output `json:"output,omitempty"`
	DisplayID string          `json:"display_id,omitempty"`

	// These come with CellEnded.
	Status         string `json:"status,omitempty"`
	ExecutionCount *int   `json:"execution_count,omitempty"`
}

func (d *driver) note(event Event) {
	if d.call.Emit != nil && d.progress.Ended < len(d.cells) {
		event.Cell = d.cells[d.progress.Ended].index
		d.live = append(d.live, event)
	}
}

func (d *driver) announce() {
	if at := d.progress.Ended; at < len(d.cells) {
		d.note(Event{Type: CellBegan, CellID: d.cells[at].id, Number: at + 1, Of: len(d.cells), Source: rest.Cut(d.cells[at].code, maxSourceBytes)})
	}
}

func (d *driver) announceEnd(record jupyter.Record) {
	d.noteChanges(true)
	d.note(Event{Type: CellEnded, Status: record.Status, ExecutionCount: record.Count})
}

// noteChanges reports whether the running cell's outputs have changed.
func (d *driver) noteChanges(last bool) bool {
	changes := d.running.Changes(last)
	for _, change := range changes {
		event := Event{Type: change.Kind, DisplayID: change.DisplayID}
		if change.Kind != jupyter.Cleared {
			event.Output = &change.Output
		}
		d.note(event)
	}
	return len(changes) > 0
}

// publish adds what has been noted to the stream. The run doesn't depend on that.
func (d *driver) publish(ctx context.Context) {
	var items []json.RawMessage
	for _, event := range d.live {
		if event.Type != CellBegan && event.Type != CellEnded && d.progress.LiveBytes > maxLiveBytes {
			continue
		}
		item, _ := json.Marshal(event) // its outputs were decoded from JSON
		if d.progress.LiveBytes += len(item); event.Output != nil && d.progress.LiveBytes > maxLiveBytes {
			notice := jupyter.Output{Type: jupyter.Stream, Name: "stderr", Text: "\n[live output ends here: the result has the rest]\n"}
			item, _ = json.Marshal(Event{Type: jupyter.Added, Cell: event.Cell, Output: &notice})
		}
		items = append(items, item)
	}
	if d.live = nil; len(items) == 0 {
		return
	}
	if err := d.call.Emit(context.WithoutCancel(ctx), Stream, items...); err != nil && ctx.Err() == nil {
		d.call.Log.Warn("live output was not published", "error", err)
	}
}
