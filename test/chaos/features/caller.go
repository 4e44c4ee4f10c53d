package features

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// tryTimeout is how long a call may go unanswered before it is made again.
	tryTimeout = 3 * time.Second
	retryPause = 100 * time.Millisecond
)

// errNotYet has a call made again.
var errNotYet = errors.New("what it waits for has not happened")

// Driver plays scenes as a careful user would: it repeats a call while it has no answer.
type Driver struct {
	Client *durable.Client
	// DB is the client's database, for transactions of the caller's own.
	DB *sql.DB
	// Patience is how long a scene may take before it counts as stuck.
	Patience time.Duration
}

// Scene is a caller's account of one scene.
type Scene struct {
	name  string
	check func(*checker)
	facts []fact
	// trouble is why the caller couldn't play it to its end.
	trouble error
}

// Play plays the scene of that number.
func (d *Driver) Play(ctx context.Context, n int) Scene {
	scenario := scenarios[n%Kinds]
	c := &caller{Driver: d, scene: fmt.Sprint(scenario.name, "-", n), variant: n / Kinds}
	ctx, cancel := context.WithTimeout(carriedScene.With(withTrace(ctx, c.scene), c.scene), d.Patience)
	defer cancel()
	c.stop = cancel
	scenario.play(ctx, c)
	return Scene{name: c.scene, check: scenario.check, facts: c.facts, trouble: c.trouble}
}

// caller makes the calls of one scene. After the first that fails, the rest do nothing.
type caller struct {
	*Driver
	scene string
	// variant counts the earlier scenes of the same kind.
	variant int
	stop    context.CancelFunc

	mu      sync.Mutex
	facts   []fact
	trouble error
}

func (c *caller) uid(role string) string { return uidOf(c.scene, role) }

func (c *caller) note(k kind, role, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.facts = append(c.facts, fact{k, role, value, time.Now()})
}

// insist makes a call until it is answered, and reports whether that took several tries. One that went unanswered may
// still take effect later. A refusal ends the scene, unless it is among those allowed.
func (c *caller) insist(ctx context.Context, what string, call func(context.Context) error, allowed ...error) (inDoubt bool) {
	for ; ; inDoubt = true {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		err := call(try)
		cancel()
		if err == nil || slices.ContainsFunc(allowed, func(a error) bool { return errors.Is(err, a) }) {
			return inDoubt
		}
		if isRefusal(err) || workload.Idle(ctx, retryPause) != nil {
			c.fail(fmt.Errorf("%s: %w", what, err))
			return inDoubt
		}
	}
}

// isRefusal leaves out a stall, since the suite lifts quarantines, and its other checker judges every stall.
func isRefusal(err error) bool {
	_, coded := errors.AsType[*durable.Error](err)
	return coded && !errors.Is(err, durable.ErrUnavailable) && !errors.Is(err, durable.ErrStalled)
}

func (c *caller) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trouble == nil {
		c.trouble = err
	}
	c.stop()
}

func start[In any](ctx context.Context, c *caller, w durable.Workflow[In, string], role string, input In, options ...durable.Option) {
	c.insist(ctx, "starting "+role, func(ctx context.Context) error {
		_, err := w.Start(ctx, c.Client, c.uid(role), input, options...)
		return err
	})
}

// await waits for runs to end, and notes how they did.
func (c *caller) await(ctx context.Context, roles ...string) {
	for _, role := range roles {
		c.insist(ctx, "waiting for "+role, func(ctx context.Context) error { return c.Client.Wait(ctx, c.uid(role)) })
		c.inspect(ctx, role, func(run *durable.Description) error {
			if run.Error != nil {
				c.note(ended, role, run.Error.Code)
				return nil
			}
			var result string
			err := json.Unmarshal(run.Result, &result)
			c.note(ended, role, describe(result, err))
			return nil
		})
	}
}

// inspect describes a run until look returns nil.
func (c *caller) inspect(ctx context.Context, role string, look func(*durable.Description) error) {
	c.insist(ctx, "looking at "+role, func(ctx context.Context) error {
		run, err := c.Client.Describe(ctx, c.uid(role))
		if err != nil {
			return err
		}
		return look(run)
	})
}
