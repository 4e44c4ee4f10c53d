package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Commands is the grammar for kong, which must have a context.Context bound.
type Commands struct {
	Start      startCommand      `cmd:"" help:"Start a run."`
	Notebook   notebookCommand   `cmd:"" help:"Run a notebook, show its output as it comes, and write it with its outputs."`
	List       listCommand       `cmd:"" help:"List runs: open ones, oldest first, then ended ones."`
	Count      countCommand      `cmd:"" help:"Count runs, in all or in groups."`
	Describe   describeCommand   `cmd:"" help:"Show a run, with its steps and what it waits for."`
	Watch      watchCommand      `cmd:"" help:"Follow a run until it ends or stalls. The exit code says how it did."`
	Signal     signalCommand     `cmd:"" help:"Send a signal to a run."`
	Update     updateCommand     `cmd:"" help:"Call a run, and print its reply."`
	Cancel     cancelCommand     `cmd:"" help:"Cancel a run."`
	Terminate  terminateCommand  `cmd:"" help:"End runs at once, with no clean-up."`
	Delete     deleteCommand     `cmd:"" help:"Delete ended runs with all that they stored."`
	Pause      pauseCommand      `cmd:"" help:"Stop a run before its next step."`
	Resume     resumeCommand     `cmd:"" help:"Let a paused run go on."`
	Retry      retryCommand      `cmd:"" help:"Take a failed or stalled run up again where it stopped."`
	Accept     acceptCommand     `cmd:"" help:"Have stalled runs go on despite the doubt that stalled them."`
	Fork       forkCommand       `cmd:"" help:"Start a run with the history of another, up to a step."`
	Bulk       bulkCommands      `cmd:"" set:"limit=0" help:"Act on all the runs that the filters select."`
	Operations operationsCommand `cmd:"" help:"Show the queues, the workers and how many runs are stalled."`
}

// ofRun is a command about one run.
type ofRun struct {
	flags
	UID string `arg:"" help:"The run's uid."`
}

// newUID makes one up unless it was given.
func newUID(given string) string {
	if names.Tidy(given) != "" {
		return given
	}
	return "run-" + strings.ToLower(rand.Text()[:16])
}

type startCommand struct {
	flags
	Workflow  string   `arg:"" predictor:"workflow" help:"The workflow's name."`
	Arguments string   `arg:"" optional:"" help:"JSON, @file, or - for standard input."`
	UID       string   `name:"uid" placeholder:"UID" help:"The run's uid, made up unless given. Starting a uid again shows the run that has it."`
	Queue     string   `predictor:"queue" placeholder:"NAME" help:"Another queue than the workflow's own."`
	Label     []string `sep:"none" placeholder:"NAME:VALUE" help:"A label to find the run by. Repeat it for several."`
	Again     bool     `help:"Start a new run if the one that has the uid has ended."`
	Wait      bool     `help:"Wait until the run has ended or stalled. The exit code says how it did."`
}

func (c startCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		arguments, err := readJSON("the arguments", c.Arguments)
		if err != nil {
			return err
		}
		labels, err := wire.ParseLabels(c.Label)
		if err != nil {
			return err
		}
		uid := newUID(c.UID)
		if c.Again {
			server = server.Again()
		}
		run, err := server.Labelled(labels).StartOn(ctx, c.Queue, c.Workflow, uid, arguments)
		if errors.Is(err, wire.ErrUnavailable) || err != nil && ctx.Err() != nil {
			advice := "To try again safely, add --uid"
			if c.Again {
				advice = "A repeat could start one more, so first describe"
			}
			fmt.Fprintf(os.Stderr, "The run may have started. %s %s\n", advice, printable(uid))
		}
		if err != nil {
			return err
		}
		if c.Wait {
			fmt.Fprintf(os.Stderr, "Waiting for %s\n", printable(run.UID))
			if run, err = server.Wait(ctx, run.UID); err != nil && !errors.Is(err, client.ErrStalled) {
				return err
			}
		}
		if err := c.print(run, func(out *report) { out.run(run) }); err != nil || !c.Wait {
			return err
		}
		return ending(run)
	})
}

type listCommand struct {
	flags
	wire.Filter
}

func (c listCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		if err := checkNoFilterIsRepeated(line); err != nil {
			return err
		}
		if c.Limit < 1 {
			return wire.ErrInvalid.Withf("--limit must be at least 1")
		}
		all := wire.Page{Items: []wire.Run{}, NextCursor: c.Cursor}
		for more := true; more; more = all.NextCursor != "" && len(all.Items) < c.Limit {
			next := c.Filter
			next.Limit, next.Cursor = min(c.Limit-len(all.Items), api.MaxPage), all.NextCursor
			page, err := server.List(ctx, next)
			if err != nil {
				return err
			}
			all.Items, all.NextCursor = append(all.Items, page.Items...), page.NextCursor
		}
		if all.NextCursor != "" && !c.JSON {
			defer fmt.Fprintf(os.Stderr, "There are more: raise --limit, or add --cursor %s\n", printable(all.NextCursor))
		}
		return c.print(all, func(out *report) { out.runs(all.Items) })
	})
}

type describeCommand struct{ ofRun }

func (c describeCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		run, err := server.Describe(ctx, c.UID)
		if err != nil {
			return err
		}
		return c.print(run, func(out *report) { out.run(run) })
	})
}

// command has a server do something to the run, and says so.
func (c ofRun) command(ctx context.Context, done string, do func(*client.Client, context.Context, string) error) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		if err := do(server, ctx, c.UID); err != nil {
			return err
		}
		return c.print(wire.Ack{OK: true}, func(out *report) { out.row(done + " " + c.UID) })
	})
}

type cancelCommand struct {
	ofRun
	explained
}

func (c cancelCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		ack, err := server.Cancel(ctx, c.UID, c.Reason)
		if err != nil {
			return err
		}
		return c.print(ack, func(out *report) {
			out.row("Cancelled " + c.UID)
			for _, service := range slices.Sorted(maps.Keys(ack.Reports)) {
				said := ack.Reports[service]
				out.row(service, "stopped: "+yesNo(said.Cancelled), said.State, said.Detail)
			}
		})
	})
}

// explained is a command that takes a reason.
type explained struct {
	Reason string `placeholder:"TEXT" help:"Why. It is kept with the run."`
}

type repairCommand struct {
	ofRun
	explained
}

func (c repairCommand) repair(ctx context.Context, done string, do func(*client.Client, context.Context, string) error) error {
	return c.command(ctx, done, func(server *client.Client, ctx context.Context, uid string) error {
		return do(server.Because(c.Reason), ctx, uid)
	})
}

type (
	pauseCommand  struct{ repairCommand }
	resumeCommand struct{ repairCommand }
)

func (c pauseCommand) Run(ctx context.Context) error {
	return c.repair(ctx, "Paused", (*client.Client).Pause)
}

func (c resumeCommand) Run(ctx context.Context) error {
	return c.repair(ctx, "Resumed", (*client.Client).Resume)
}

type retryCommand struct {
	repairCommand
	Redo     []string `sep:"none" xor:"redo" placeholder:"NAME" help:"A failed operation to do again, as a refused retry lists it. Repeat it for several."`
	RedoNone bool     `xor:"redo" help:"Do no failed operation again, and only replay the run."`
}

func (c retryCommand) Run(ctx context.Context) error {
	return c.repair(ctx, "Retrying", func(server *client.Client, ctx context.Context, uid string) error {
		if len(c.Redo) > 0 || c.RedoNone {
			return server.Redo(ctx, uid, c.Redo...)
		}
		return server.Retry(ctx, uid)
	})
}

type forkCommand struct {
	ofRun
	explained
	Step string `placeholder:"NAME" help:"The first step to do again. Unless given, all are."`
	As   string `placeholder:"UID" help:"The new run's uid, made up unless given."`
}

func (c forkCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		run, err := server.Because(c.Reason).Fork(ctx, c.UID, c.Step, newUID(c.As))
		if err != nil {
			return err
		}
		return c.print(run, func(out *report) { out.run(run) })
	})
}

type operationsCommand struct{ flags }

func (c operationsCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		operations, err := server.Operations(ctx)
		if err != nil {
			return err
		}
		if err := c.print(operations, func(out *report) { out.operations(operations) }); err != nil || operations.Healthy {
			return err
		}
		return exit{errors.New("not healthy: " + operations.Detail), exitUnhealthy}
	})
}
