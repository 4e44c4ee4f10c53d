package recovery

import (
	"context"
	"time"
)

// beatsPerUnservedCheck spaces the checks, since each counts every queued run. By default they are a minute apart.
const beatsPerUnservedCheck = 6

// warnOfUnserved logs, until ctx ends, the backlogs that no live worker could take at two checks in a row.
// One check alone may fall within a restart.
func (m *Monitor) warnOfUnserved(ctx context.Context) {
	type kind struct{ queue, workflow string }
	var before map[kind]bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(beatsPerUnservedCheck * m.Interval):
		}
		backlogs, err := m.Worker.Engine().Inspector.Unserved(ctx)
		m.outages.Note(ctx, "find unserved runs", err)
		found := map[kind]bool{}
		for _, b := range backlogs {
			k := kind{b.Queue, b.Workflow}
			if found[k] = true; before[k] {
				m.Logger.WarnContext(ctx, "runs are queued that no live worker can take",
					"workflow", b.Workflow, "queue", b.Queue, "runs", b.Runs, "oldest_wait", b.OldestWait.Round(time.Second))
			}
		}
		before = found
	}
}
