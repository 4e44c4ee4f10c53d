// Package upgrade checks that runs stored by an earlier release carry on. Its workflows are compiled both into
// the program that stored testdata/32aa618.sql and into the test that opens it, so they use only that release's API.
package upgrade

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
)

// Stage is a point in the life of the application's code.
type Stage int

// The stages. The dump was taken during the second. Today, no step hangs and the bugs are fixed.
const (
	First Stage = iota
	Second
	Today
)

// Code is the application at one stage.
type Code struct {
	Stage Stage
	// Pool leads to the table "calls", which has a row for each call of a step.
	Pool *pgxpool.Pool
}

// The signals, and what runs publish.
var (
	Note   = durable.Signal[string]{Name: "note"}
	Other  = durable.Signal[string]{Name: "other"}
	Output = durable.Stream[string]{Name: "output"}
	Phase  = durable.State[string]{Name: "phase"}
)

// Key is the key of the encrypted run.
var Key = bytes.Repeat([]byte("k"), 32)

// Flow returns the workflow of a name. Its input is ignored, unless it continues as new.
func Flow(name string) durable.Workflow[string, string] {
	return durable.Workflow[string, string]{Name: name}
}

// part is a piece of a workflow. It returns words that say what it saw.
type part func(durable.Context) (string, error)

func (p part) handler(name string) durable.Handler {
	return Flow(name).Handle(func(ctx durable.Context, _ string) (string, error) { return p(ctx) })
}

func inOrder(parts ...part) part {
	return func(ctx durable.Context) (string, error) {
		var words []string
		for _, p := range parts {
			seen, err := p(ctx)
			if err != nil {
				return "", err
			}
			words = append(words, strings.Fields(seen)...)
		}
		return strings.Join(words, " "), nil
	}
}

// tolerating turns one error into a word, which is its code.
func tolerating(expected *durable.Error, p part) part {
	return func(ctx durable.Context) (string, error) {
		seen, err := p(ctx)
		if errors.Is(err, expected) {
			return expected.Code, nil
		}
		return seen, err
	}
}

// work is a step that notes its call, and then calls fn.
func (c Code) work(name string, fn func(context.Context) (string, error), options ...durable.Option) part {
	return func(ctx durable.Context) (string, error) {
		path := ctx.UID() + "/" + name
		return durable.Step(ctx, name, func(ctx context.Context) (string, error) {
			if _, err := c.Pool.Exec(ctx, "INSERT INTO public.calls VALUES ($1, $2)", path, durable.StepKey(ctx)); err != nil {
				return "", err
			}
			return fn(ctx)
		}, options...)
	}
}

func (c Code) step(name string) part {
	return c.work(name, func(context.Context) (string, error) { return name, nil })
}

// hanging is a step that was under way when the dump was taken.
func (c Code) hanging(name string, options ...durable.Option) part {
	return c.work(name, func(ctx context.Context) (string, error) {
		if c.Stage < Today {
			<-ctx.Done()
		}
		return name, ctx.Err()
	}, options...)
}

// failing is a step that fails before a stage.
func (c Code) failing(name string, until Stage, options ...durable.Option) part {
	return c.work(name, func(context.Context) (string, error) {
		if c.Stage < until {
			return "", errors.New("not yet")
		}
		return name, nil
	}, options...)
}

func sleep(d time.Duration) part {
	return func(ctx durable.Context) (string, error) { return "", durable.Sleep(ctx, d) }
}

func hear(signal durable.Signal[string], timeout time.Duration) part {
	return func(ctx durable.Context) (string, error) { return signal.Receive(ctx, timeout) }
}

func emit(item string) part {
	return func(ctx durable.Context) (string, error) { return "", Output.Append(ctx, item) }
}

func publish(phase string) part {
	return func(ctx durable.Context) (string, error) { return "", Phase.Set(ctx, phase) }
}
