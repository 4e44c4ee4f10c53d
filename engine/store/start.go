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
	// OwnPriority and OwnKey are set if those were given, so that a child does not take its parent's.
	OwnPriority, OwnKey bool
	// Summarise asks for [Started.Created].
	Summarise bool
}

// Started identifies the run that has a uid.
type Started struct {
	ID       ID     `json:"id"`
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
	// Existed is set if an earlier start created it.
	Existed bool `json:"-"`
	// Created is the run as this start stored it, if it did.
	Created *durabletype.Summary `json:"-"`
}
