package store

import (
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Stalled is the stored status of a run that can't go on as it is. Callers see it as waiting.
const Stalled durabletype.Status = "stalled"

// Shown returns a stored status as callers see it.
func Shown(status durabletype.Status) durabletype.Status {
	if status == Stalled {
		return durabletype.Waiting
	}
	return status
}

// Stall is why a run is Stalled.
type Stall struct {
	Cause   Payload `json:"cause"`
	Version string  `json:"version,omitzero"`
	// Doubt names what an operator may accept, if anything.
	Doubt string `json:"doubt,omitzero"`
	// Quarantined runs are tried again only when an operator says so.
	Quarantined bool `json:"quarantined,omitzero"`
}

// StallCause is why a stalled run is. A program of schema version 1 that signals or cancels the run erases that.
func (r *Row) StallCause() *Stall {
	if r.Status != Stalled || r.Stall != nil {
		return r.Stall
	}
	return &Stall{Cause: PlainValue(durabletype.ErrStalled.Withf("an older program has erased the cause; the run will be tried again")).Value}
}

// MayTry reports whether an executor should try a stalled run unasked.
func (r *Row) MayTry(x *durabletype.Executor) bool {
	return x.Build != "" && !x.Silent && x.Serves(r.Queue, r.Workflow) && !slices.Contains(r.StalledOn, x.Build) &&
		(r.Stall == nil || !r.Stall.Quarantined)
}
