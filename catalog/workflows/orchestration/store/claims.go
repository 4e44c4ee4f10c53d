package store

import (
	"context"
	"errors"
	"time"
)

// Holdings is what this service holds for an execution, across its attempts. ai-agents does not read it.
type Holdings struct {
	Grant         string    `json:"grant"`
	GrantIssuedAt time.Time `json:"grantIssuedAt"`
	// Sandbox is the uid of the run that keeps the worker's runtime, and SandboxReady says that the runtime once came up.
	Sandbox      string `json:"sandbox"`
	SandboxReady bool   `json:"sandboxReady"`
	// Winner is the attempt that reached commit first.
	Winner string `json:"winner"`
}

// Claim is this service's own note of one attempt's dispatch. ai-agents does not read it.
type Claim struct {
	// Process holds the claim.
	Process string `json:"process"`
	// Sender is set once, by whoever is about to send the objective. Nobody else may send it, ever.
	Sender string `json:"sender"`
	// Commands up to sequence Inherited were for earlier attempts; those up to Delivered have been passed on.
	Inherited int `json:"inherited"`
	Delivered int `json:"delivered"`
	// Approval is the uid of the approval run that the worker is waiting on.
	Approval string `json:"approval"`
	// Stopped says that the worker reported an ending, or was told to stop.
	Stopped bool `json:"stopped"`
	// PausedAfter is the last event before the worker paused at Checkpoint.
	PausedAfter int    `json:"pausedAfter"`
	Checkpoint  string `json:"checkpoint"`
}

func readOrZero[T any](ctx context.Context, r *Record, id string) (T, error) {
	found, err := read[T](ctx, r, r.store.claims, id)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return found.value, err
}

// Holdings returns the holdings, which are zero until something is held.
func (r *Record) Holdings(ctx context.Context) (Holdings, error) {
	return readOrZero[Holdings](ctx, r, r.entryID(r.store.claims, 0))
}

// UpdateHoldings changes the holdings atomically. change may run more than once.
func (r *Record) UpdateHoldings(ctx context.Context, change func(*Holdings)) (Holdings, error) {
	return update(ctx, r, r.store.claims, r.entryID(r.store.claims, 0), true, change)
}

// Claim returns an attempt's claim, which is zero until it is made.
func (r *Record) Claim(ctx context.Context, attempt int) (Claim, error) {
	return readOrZero[Claim](ctx, r, r.entryID(r.store.claims, attempt))
}

// UpdateClaim changes an attempt's claim atomically. change may run more than once.
func (r *Record) UpdateClaim(ctx context.Context, attempt int, change func(*Claim)) (Claim, error) {
	return update(ctx, r, r.store.claims, r.entryID(r.store.claims, attempt), true, change)
}
