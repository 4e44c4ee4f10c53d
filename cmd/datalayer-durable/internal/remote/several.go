package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// ofRuns is a command about any number of runs.
type ofRuns struct {
	flags
	UIDs []string `arg:"" name:"uid" help:"The runs' uids."`
}

// runAnswer is the line of JSON for one of the runs.
type runAnswer struct {
	UID    string `json:"uid"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
}

// each has a server do something to every run, and says so. It goes on past a run that is refused, and
// stops at a failure that the rest would meet too.
func (c ofRuns) each(ctx context.Context, done string, do func(*client.Client, context.Context, string) error) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		var first error
		refused := 0
		for _, uid := range c.UIDs {
			err := do(server, ctx, uid)
			answer := runAnswer{UID: uid, OK: err == nil}
			switch {
			case errors.Is(err, wire.ErrNotFound) || errors.Is(err, wire.ErrConflict):
				first, answer.Detail = cmp.Or(first, err), err.Error()
				refused++
			case err != nil:
				return fmt.Errorf("%s: %w", uid, err)
			}
			if !answer.OK && !c.JSON {
				fmt.Fprintln(os.Stderr, printable(uid+": "+answer.Detail))
			} else if err := c.print(answer, func(out *report) { out.row(done + " " + uid) }); err != nil {
				return err
			}
		}
		if first != nil {
			return exit{fmt.Errorf("refused for %d of %d", refused, len(c.UIDs)), exitCode(first)}
		}
		return nil
	})
}

type terminateCommand struct {
	ofRuns
	explained
}

func (c terminateCommand) Run(ctx context.Context) error {
	return c.each(ctx, "Terminated", func(server *client.Client, ctx context.Context, uid string) error {
		return server.Terminate(ctx, uid, c.Reason)
	})
}

type acceptCommand struct {
	ofRuns
	explained
}

func (c acceptCommand) Run(ctx context.Context) error {
	return c.each(ctx, "Accepted", func(server *client.Client, ctx context.Context, uid string) error {
		return server.Because(c.Reason).Accept(ctx, uid)
	})
}

type deleteCommand struct{ ofRuns }

func (c deleteCommand) Run(ctx context.Context) error {
	return c.each(ctx, "Deleted", (*client.Client).Delete)
}
