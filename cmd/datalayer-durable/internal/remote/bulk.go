package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/async"
)

const bulkPoll = 250 * time.Millisecond

type bulkCommands struct {
	Cancel    bulkCommand       `cmd:"" help:"Cancel the open runs that the filters select."`
	Terminate bulkCommand       `cmd:"" help:"End them at once, with no clean-up."`
	Pause     bulkCommand       `cmd:"" help:"Pause them."`
	Resume    bulkCommand       `cmd:"" help:"Resume those that are paused, by whomever. To undo one bulk pause, give --paused-by."`
	Signal    bulkSignalCommand `cmd:"" help:"Send each of them a signal."`
	Retry     bulkCommand       `cmd:"" help:"Retry the failed runs that the filters select, or with --stalled the stalled ones."`
	Delete    bulkCommand       `cmd:"" help:"Delete the ended runs that the filters select."`

	List  bulkListCommand  `cmd:"" help:"List the latest bulk actions."`
	Watch bulkWatchCommand `cmd:"" help:"Follow a bulk action until it is over, and show what was refused."`
	Stop  bulkStopCommand  `cmd:"" help:"Stop a bulk action for good."`
}

type bulkCommand struct {
	flags
	wire.Filter
	explained
	All     bool   `help:"Allow there to be no filter."`
	Confirm *int   `xor:"confirm" placeholder:"COUNT" help:"Don't ask, and go ahead if no more than so many runs match."`
	Yes     bool   `xor:"confirm" help:"Don't ask, and go ahead however many match."`
	Rate    int    `default:"100" help:"The most runs to act on in a second."`
	ID      string `name:"id" placeholder:"ID" help:"A name for the action, which makes a repeat safe."`
	Detach  bool   `help:"Return once it has started."`
}

func (c bulkCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.run(ctx, line, wire.BulkRequest{})
}

type bulkSignalCommand struct {
	bulkCommand
	Name    string `arg:"" help:"The name that the workflow receives it by."`
	Payload string `arg:"" optional:"" help:"JSON, @file, or - for standard input."`
}

func (c bulkSignalCommand) Run(ctx context.Context, line *kong.Context) error {
	payload, err := readJSON("the payload", c.Payload)
	if err != nil {
		return withExitCode(err)
	}
	return c.run(ctx, line, wire.BulkRequest{Name: c.Name, Payload: payload})
}

func (c bulkCommand) run(ctx context.Context, line *kong.Context, request wire.BulkRequest) error {
	request.Action, request.ID, request.All, request.Reason, request.Rate = durabletype.BulkAction(line.Selected().Name), c.ID, c.All, c.Reason, c.Rate
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		if err := cmp.Or(checkNoFilterIsRepeated(line), checkNoFilterIsBlank(line)); err != nil {
			return err
		}
		if c.Rate < 1 {
			return wire.ErrInvalid.Withf("--rate must be at least 1")
		}
		if c.ID != "" {
			if _, err := server.Bulk(ctx, c.ID); err == nil {
				return c.repeat(ctx, server, request)
			}
		}
		preview, err := server.PreviewBulk(ctx, c.Filter, request)
		if err != nil {
			return err
		}
		confirmed, err := c.confirm(ctx, preview)
		if err != nil || confirmed < 0 {
			return cmp.Or(err, c.print(preview, func(*report) {}))
		}
		request.ID = preview.ID
		bulk, err := server.StartBulk(ctx, c.Filter, request, confirmed)
		if errors.Is(err, wire.ErrUnavailable) || err != nil && ctx.Err() != nil {
			fmt.Fprintf(os.Stderr, "It may have started. To try again safely, add --id %s\n", printable(request.ID))
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Started. It goes on without this command; to stop it, run: bulk stop %s\n", printable(bulk.ID))
		if bulk.Action == durabletype.BulkPause {
			fmt.Fprintf(os.Stderr, "To resume only the runs that it pauses, run: bulk resume --paused-by %s\n", printable(bulk.ID))
		}
		return c.followUnlessDetached(ctx, server, bulk)
	})
}

// repeat follows the action that already has the request's id, once the server has found the two alike.
func (c bulkCommand) repeat(ctx context.Context, server *client.Client, request wire.BulkRequest) error {
	bulk, err := server.StartBulk(ctx, c.Filter, request, 0)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s was started at %s, so nothing new is done. For another action, give another --id\n", printable(bulk.ID), dateTime(bulk.CreatedAt))
	return c.followUnlessDetached(ctx, server, bulk)
}

func (c bulkCommand) followUnlessDetached(ctx context.Context, server *client.Client, bulk wire.Bulk) error {
	if c.Detach {
		return c.print(bulk, func(out *report) { out.row(bulk.ID) })
	}
	return c.follow(ctx, server, bulk.ID)
}

// confirm shows the count, and returns the most runs to act on, or -1 if there is nothing to do.
func (c bulkCommand) confirm(ctx context.Context, preview wire.Bulk) (int, error) {
	fmt.Fprintf(os.Stderr, "Runs to %s: %d (%s)\n", preview.Action, preview.Total, printable(filterText(preview.Filter)))
	if preview.Action == durabletype.BulkRetry && preview.Total == 0 && !c.Stalled {
		fmt.Fprintln(os.Stderr, "Only failed runs were counted. For stalled ones, add --stalled")
	}
	switch {
	case c.Confirm != nil:
		return max(*c.Confirm, 0), nil
	case c.Yes:
		return math.MaxInt32, nil
	case preview.Total == 0:
		return -1, nil
	}
	fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // With no input there is no answer.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return preview.Total, nil
		}
		return 0, exit{fmt.Errorf("nothing was done; to go ahead, answer y or add --confirm %d", preview.Total), exitUnconfirmed}
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// follow reports progress, through any outage, until the action is over.
func (f flags) follow(ctx context.Context, server *client.Client, id string) error {
	for shown := ""; ; {
		bulk, err := server.Bulk(ctx, id)
		switch {
		case errors.Is(err, wire.ErrUnavailable):
		case err != nil:
			return err
		case bulk.State != durabletype.BulkRunning:
			return cmp.Or(f.print(bulk, func(out *report) { out.bulk(bulk) }), shortfall(bulk))
		case progress(bulk) != shown:
			shown = progress(bulk)
			fmt.Fprintln(os.Stderr, shown)
		}
		if !async.Sleep(ctx, bulkPoll) {
			return ctx.Err()
		}
	}
}

func shortfall(bulk wire.Bulk) error {
	switch {
	case bulk.State == durabletype.BulkStopped:
		return exit{errors.New("it was stopped by " + bulk.StoppedBy), exitCancelled}
	case bulk.Refused > 0:
		return exit{fmt.Errorf("refused for %d of %d", bulk.Refused, bulk.Total), exitConflict}
	}
	return nil
}

func progress(bulk wire.Bulk) string {
	return fmt.Sprintf("%d done and %d refused, of %d", bulk.Done, bulk.Refused, bulk.Total)
}

func (r *report) bulk(bulk wire.Bulk) {
	r.row(fmt.Sprintf("%s %s: %s", bulk.ID, bulk.State, progress(bulk)))
	if passedOver := bulk.Total - bulk.Done - bulk.Refused; passedOver > 0 && bulk.State == durabletype.BulkCompleted {
		r.row(fmt.Sprintf("The other %d no longer matched when their turn came.", passedOver))
	}
	if len(bulk.Refusals) > 0 {
		r.heading("REFUSED", "WHY")
	}
	for _, refusal := range bulk.Refusals {
		r.row(refusal.UID, refusal.Detail)
	}
}

type bulkListCommand struct{ flags }

func (c bulkListCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		bulks, err := server.Bulks(ctx)
		if err != nil {
			return err
		}
		return c.print(bulks, func(out *report) {
			out.row("ID", "ACTION", "STATE", "DONE", "REFUSED", "TOTAL", "BY", "FILTER")
			for _, b := range bulks.Items {
				out.row(b.ID, string(b.Action), string(b.State), strconv.Itoa(b.Done), strconv.Itoa(b.Refused), strconv.Itoa(b.Total), b.RequestedBy, filterText(b.Filter))
			}
		})
	})
}

// ofBulk is a command about one bulk action.
type ofBulk struct {
	flags
	ID string `arg:"" help:"The action's id."`
}

type (
	bulkWatchCommand struct{ ofBulk }
	bulkStopCommand  struct{ ofBulk }
)

func (c bulkWatchCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		if _, err := server.Bulk(ctx, c.ID); err != nil {
			return err
		}
		return c.follow(ctx, server, c.ID)
	})
}

func (c bulkStopCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		bulk, err := server.StopBulk(ctx, c.ID)
		if err != nil {
			return err
		}
		return c.print(bulk, func(out *report) { out.bulk(bulk) })
	})
}
