package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Start describes a run to create.
type Start struct {
	// UID may be empty, and the run then gets a fresh one.
	UID             string
	Workflow, Queue string
	Input           any
	By              string
	Labels          map[string]string
	Priority        durabletype.Priority
	Key             string
	Delay, Timeout  time.Duration
	AlwaysRuns      bool
	// OnParentEnd is for a child.
	OnParentEnd ChildPolicy
	// Carried has the values that follow the work, by name.
	Carried map[string]any
	// Turn and Rate, if not nil, hold the run back.
	Turn *Turn
	Rate *Rate
	// OwnPriority and OwnKey are set if those were given, so that a child does not take its parent's.
	OwnPriority, OwnKey bool
	// Again has it replace a run of its uid and workflow that has ended.
	Again bool
	// Summarise asks for [Started.Created].
	Summarise bool
}

// Started identifies the run that has a uid.
type Started struct {
	ID       ID     `json:"id"`
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
	// Found is set in the record of a child that was looked up, and not started.
	Found bool `json:"found,omitzero"`
	// Existed is set if an earlier start created it.
	Existed bool `json:"-"`
	// Created is the run as this start stored it, if it did.
	Created *durabletype.Summary `json:"-"`
}

// ChildPolicy says what a parent's ending does to an open child. The zero value is nothing.
type ChildPolicy string

// The policies. DetachChild is stored as [Detail.Detached].
const (
	CancelChild    ChildPolicy = "cancel"
	TerminateChild ChildPolicy = "terminate"
	DetachChild    ChildPolicy = "detach"
)

// SetChildPolicy gives a new run its policy.
func (r *Row) SetChildPolicy(policy ChildPolicy) error {
	switch policy {
	case DetachChild:
		r.Detached = true
	case "", CancelChild, TerminateChild:
		r.OnParentEnd = policy
	default:
		return durabletype.ErrInvalid.Withf("the policy %q is none of LeaveChild, CancelChild, TerminateChild and DetachChild", policy)
	}
	return nil
}
