package upgrade

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// A timer of Soon was open when the dump was taken, and is due whenever it is loaded. One of Never is not.
const (
	Soon  = 20 * time.Second
	Never = 200 * 365 * 24 * time.Hour
)

// Handlers returns all the workflows.
func (c Code) Handlers() []durable.Handler {
	a, b, z, note := c.step("a"), c.step("b"), c.step("z"), hear(Note, durable.Forever)
	handlers := []durable.Handler{Flow("continues").Handle(c.continues)}
	for name, body := range map[string]part{
		"plain":        inOrder(a, z),
		"waits":        inOrder(a, b, note, z),
		"running":      inOrder(a, c.hanging("b"), z),
		"at-most-once": inOrder(a, tolerating(durable.ErrMayHaveRun, c.hanging("b", durable.AtMostOnce())), z),
		"progress":     inOrder(a, c.work("b", c.resumable), z),
		"sleeping":     inOrder(a, sleep(Soon), z),
		"hibernating":  inOrder(a, sleep(Never), z),
		"timing-out":   inOrder(a, tolerating(durable.ErrTimeout, hear(Note, Soon)), z),
		"in-time":      inOrder(a, hear(Note, Never), z),
		"backing-off":  inOrder(a, c.failing("b", Today, durable.Retry(durable.RetryPolicy{Attempts: 2, Delay: Soon})), z),
		"cancelling":   inOrder(a, c.cleansUp),
		"settled":      inOrder(a, func(ctx durable.Context) (string, error) { return "", ctx.Settle() }, note, z),
		"unread":       inOrder(hear(Other, durable.Forever), note, hear(Other, durable.Forever), hear(Other, durable.Forever)),
		"publishing":   inOrder(publish("begun"), a, emit("one"), note, emit("two"), publish("done")),
		"branches":     inOrder(c.branches, z),
		"racing":       inOrder(race("first", time.Millisecond), race("second", Never), z),
		"parent":       inOrder(child("plain", "ended"), child("waits", "open"), z),
		"branch-panic": inOrder(tolerating(durable.ErrPanic, c.branchPanics), note, z),
		"patched":      inOrder(c.patch, a, hear(Other, durable.Forever), b, note),
		"retried":      inOrder(a, c.failing("b", Second), note, z),
		"failed":       inOrder(a, c.failing("b", Today), z),
		"panicked":     inOrder(a, c.panics, z),
		"mismatched":   inOrder(c.changesType, note, z),
		"quarantined":  inOrder(a, c.work("b", c.exits), z),
	} {
		handlers = append(handlers, body.handler(name))
	}
	return handlers
}

func (c Code) resumable(ctx context.Context) (string, error) {
	var progress durable.Progress[string]
	if c.Stage == Today {
		return progress.Load(ctx)
	}
	if err := progress.Save(ctx, "halfway"); err != nil {
		return "", err
	}
	<-ctx.Done()
	return "", ctx.Err()
}

func (c Code) cleansUp(ctx durable.Context) (string, error) {
	_, err := Note.Receive(ctx, durable.Forever)
	_, cleanupErr := inOrder(c.hanging("b"), c.step("z"))(ctx.WithoutCancel())
	return "", errors.Join(err, cleanupErr)
}

// branches has one that has ended, and so cut its own branch short, and one that waits.
func (c Code) branches(ctx durable.Context) (string, error) {
	ended := durable.Go(ctx, "ended", func(ctx durable.Context) (string, error) {
		durable.Go(ctx, "cut", inOrder(c.step("c"), sleep(Never), c.step("never")))
		return inOrder(c.step("a"), hear(Other, durable.Forever))(ctx)
	})
	words, err := durable.All(ctx, ended, durable.Go(ctx, "waiting", inOrder(c.step("b"), hear(Note, durable.Forever))))
	return strings.Join(words, " "), err
}

func race(name string, d time.Duration) part {
	return func(ctx durable.Context) (string, error) {
		var note string
		winner, err := durable.Race(ctx, name, Note.Into(&note), durable.After(d))
		return strconv.Itoa(winner) + note, err
	}
}

func child(workflow, suffix string) part {
	return func(ctx durable.Context) (string, error) { return Flow(workflow).Call(ctx, ctx.UID()+"-"+suffix, "") }
}

// branchPanics still does today, since its run has gone on from the panic.
func (c Code) branchPanics(ctx durable.Context) (string, error) {
	return durable.Go(ctx, "buggy", inOrder(c.step("a"), func(durable.Context) (string, error) { panic("a bug") })).Wait(ctx)
}

func (c Code) patch(ctx durable.Context) (string, error) {
	if c.Stage > First && ctx.Patched("extra") {
		return c.step("extra")(ctx)
	}
	return "", nil
}

func (c Code) continues(ctx durable.Context, earlier string) (string, error) {
	if earlier != "" {
		seen, err := inOrder(c.step("b"), hear(Note, durable.Forever))(ctx)
		return earlier + " " + seen, err
	}
	seen, err := c.step("a")(ctx)
	if err != nil {
		return "", err
	}
	return "", Flow("continues").ContinueAsNew(seen)
}

func (c Code) panics(durable.Context) (string, error) {
	if c.Stage < Today {
		panic("a bug")
	}
	return "", nil
}

// changesType reads its step's result as a number during the second stage.
func (c Code) changesType(ctx durable.Context) (string, error) {
	if c.Stage != Second {
		return c.step("a")(ctx)
	}
	n, err := durable.Step(ctx, "a", func(context.Context) (int, error) { return 1, nil })
	return strconv.Itoa(n), err
}

func (c Code) exits(context.Context) (string, error) {
	if c.Stage < Today {
		os.Exit(0)
	}
	return "b", nil
}
