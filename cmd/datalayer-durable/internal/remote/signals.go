package remote

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// sendCommand is what a signal and an update share.
type sendCommand struct {
	ofRun
	Name           string  `arg:"" help:"The name that the workflow receives it by."`
	Payload        string  `arg:"" optional:"" help:"JSON, @file, or - for standard input."`
	IdempotencyKey string  `placeholder:"TEXT" help:"Makes a repeat of this command deliver nothing more."`
	OrStart        *string `predictor:"workflow" placeholder:"WORKFLOW" help:"Start this workflow first, unless the uid has an open run."`
	Arguments      string  `placeholder:"JSON" help:"The arguments for --or-start: JSON, @file, or - for standard input."`
	Queue          string  `predictor:"queue" placeholder:"NAME" help:"For --or-start, another queue than the workflow's own."`
}

// prepare returns the client to send with, and the payload.
func (c sendCommand) prepare(server *client.Client) (*client.Client, any, error) {
	if c.OrStart == nil && c.Arguments+c.Queue != "" {
		return nil, nil, wire.ErrInvalid.Withf("--arguments and --queue are for --or-start, which is missing")
	}
	if c.Payload == "-" && c.Arguments == "-" {
		return nil, nil, wire.ErrInvalid.Withf("the payload and --arguments cannot both be standard input")
	}
	payload, err := readJSON("the payload", c.Payload)
	if err != nil || c.OrStart == nil {
		return server, payload, err
	}
	arguments, err := readJSON("--arguments", c.Arguments)
	return server.OrStartOn(c.Queue, *c.OrStart, arguments), payload, err
}

type signalCommand struct{ sendCommand }

func (c signalCommand) Run(ctx context.Context) error {
	return c.command(ctx, "Signalled", func(server *client.Client, ctx context.Context, uid string) error {
		server, payload, err := c.prepare(server)
		if err != nil {
			return err
		}
		return server.Signal(ctx, uid, c.Name, payload, c.IdempotencyKey)
	})
}

type updateCommand struct{ sendCommand }

func (c updateCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		server, payload, err := c.prepare(server)
		if err != nil {
			return err
		}
		answer, err := server.Update(ctx, c.UID, c.Name, payload, c.IdempotencyKey)
		if answer.Outcome == wire.Pending || answer.Outcome == wire.Stalled || errors.Is(err, wire.ErrUnavailable) || err != nil && ctx.Err() != nil {
			fmt.Fprintf(os.Stderr, "The run may yet act on it. To get its answer, repeat this with --idempotency-key %s\n", printable(answer.IdempotencyKey))
		}
		if answer.Outcome == "" || err != nil && !c.JSON {
			return err
		}
		if err := c.print(answer, func(out *report) { out.row(string(answer.Reply)) }); err != nil {
			return err
		}
		return err
	})
}
