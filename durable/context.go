package durable

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/datalayer/datalayer-durable/engine/effects"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
)

// Context is a workflow function's link to its run. It belongs to one goroutine, and to the code
// between steps: used inside a step or from another goroutine, it gives [ErrMisuse].
//
// It is no context.Context, because I/O belongs in steps, which get one.
type Context struct {
	branch        *exec.Branch
	ignoresCancel bool
}

// UID returns the run's uid.
func (c Context) UID() string { return c.branch.Identity().UID }

// StartedAt returns when the run was stored.
func (c Context) StartedAt() time.Time { return c.branch.Identity().StartedAt.UTC() }

// StartedBy returns the caller that the run was started [By].
func (c Context) StartedBy() string { return c.branch.Identity().StartedBy }

// Labels returns the run's labels. Of those set since it started or last continued as new, a branch sees
// only its own, and those that it was started with.
func (c Context) Labels() map[string]string { return maps.Clone(c.branch.Labels()) }

// SetLabels changes the labels that it names, and removes those given an empty value. It returns [ErrInvalid],
// and changes none, if the run would then have more than 32.
func (c Context) SetLabels(labels map[string]string) error {
	return effects.SetLabels(c.branch, labels)
}

// HistoryLength counts the operations that this branch has made since the run started or last continued
// as new. Each makes one record, or a few, and a run may hold 200,000.
func (c Context) HistoryLength() int { return c.branch.Operations() }

// WithoutCancel returns a Context whose operations go on after the run is cancelled, for clean-up.
// The run still ends cancelled.
func (c Context) WithoutCancel() Context { return Context{branch: c.branch, ignoresCancel: true} }

// Settle is a point of no return. If the run has been cancelled it returns that error. Otherwise
// every later cancel is refused and the deadline no longer applies, so the function alone decides
// how the run ends. Continuing as new undoes it.
func (c Context) Settle() error { return c.branch.Settle() }

// Now returns the database's time, and the same again on replay. It panics if the Context is misused.
func (c Context) Now() time.Time { return must(ops.Now(c.branch)) }

// Random returns a generator that yields the same values on replay. It panics if the Context is misused.
func (c Context) Random() *rand.Rand { return rand.New(rand.NewChaCha8(must(ops.Seed(c.branch)))) }

// Patched marks a change that old runs must not see. It is false in a run that had gone past this point
// before the call was added, and true in any other. Steps that are only added, removed or moved need no patch.
// It panics if the Context is misused.
func (c Context) Patched(name string) bool { return must(c.branch.Patched(name)) }

// Removed stands where a step, a wait, a child or a branch of that name was, so that open runs pass over what they
// recorded of it. A sleep's name is "sleep". Most removals need no such line; the message of a run that stalls for
// want of one has the exact call. It panics if the Context is misused.
func (c Context) Removed(name string) { must(struct{}{}, c.branch.Removed(name)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Logger returns the client's logger, with the run's uid. It is silent while the run replays.
// Its handler gets a context with the run's [Carried] values, and those that the interceptors of runs have added.
func (c Context) Logger() *slog.Logger { return ops.Logger(c.branch) }
