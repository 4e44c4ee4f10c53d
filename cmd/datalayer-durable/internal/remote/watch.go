package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
)

const watchInterval = 500 * time.Millisecond

type watchCommand struct{ ofRun }

func (c watchCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		var shown wire.Run
		for unavailable := false; ; {
			run, err := server.Describe(ctx, c.UID)
			switch {
			case errors.Is(err, wire.ErrUnavailable) && shown.UID != "":
				// A run outlives its server's restart, so watching it does too.
				if !unavailable {
					fmt.Fprintf(os.Stderr, "%s; still trying\n", printable(err.Error()))
				}
			case err != nil:
				return err
			case !reflect.DeepEqual(run, shown):
				if err := c.print(run, func(out *report) { out.changes(shown, run) }); err != nil {
					return err
				}
				if shown = run; run.Status.Ended() || run.Stalled != nil {
					return ending(run)
				}
			}
			unavailable = err != nil
			select {
			case <-time.After(watchInterval):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

// changes writes a line for each thing that is new since before.
func (r *report) changes(before, run wire.Run) {
	line := func(at time.Time, subject, change string) {
		r.row(fmt.Sprintf("%s  %-24s %s", at.Local().Format(time.TimeOnly), subject, change))
	}
	identity := func(step wire.Step) string {
		return fmt.Sprintf("%q %q %q %d %s %d", step.Branch, step.Kind, step.Name, step.Occurrence, step.Status, step.Attempts)
	}
	seen := map[string]bool{}
	for _, step := range before.Steps {
		seen[identity(step)] = true
	}
	for _, step := range run.Steps {
		if !seen[identity(step)] {
			line(latest(step.StartedAt, step.EndedAt), step.Name, joined(": ", string(step.Status), errorText(step.Error)))
		}
	}
	state := func(run wire.Run) string { return joined(" for ", statusText(run), awaited(run)) }
	if before.UID == "" || state(before) != state(run) {
		line(run.UpdatedAt, run.UID, state(run))
	}
	if run.Stalled != nil {
		r.stall(run.Stalled)
	}
	if result, ok := notebookResult(run); ok {
		r.outputs(result)
	} else if run.Status == wire.Completed {
		r.row(valueText(run.Result, run.ResultOmitted))
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
