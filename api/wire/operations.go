package wire

import (
	"encoding/json"
	"time"
)

// Operations says what a deployment is and how it is doing.
type Operations struct {
	Engine string `json:"engine"`
	// Durable is true when what is accepted now would survive this process.
	Durable bool `json:"durable"`
	// Serving is true when this process takes work from its queues.
	Serving bool `json:"serving"`
	// Versioned is true when runs stay with the application version that began them.
	Versioned bool `json:"versioned"`
	// Restarts is true when the server takes a start's Again, and OrStart. The API sets it.
	Restarts bool `json:"restarts,omitempty"`
	// Encrypted is true when the workers store values through a codec that this process lacks.
	Encrypted bool `json:"encrypted,omitempty"`
	// Healthy is true when the engine answers, no backlog lacks a worker, and no run is stalled.
	Healthy bool `json:"healthy"`
	// Detail explains whichever of the above is false.
	Detail string `json:"detail"`

	ApplicationVersion string `json:"application_version"`
	// SynchronousReplication is true when a commit waits for a standby.
	SynchronousReplication bool `json:"synchronous_replication"`

	CatalogVersion string     `json:"catalog_version"`
	Catalog        []Workflow `json:"catalog"`
	Queues         []Queue    `json:"queues"`
	Executors      []Executor `json:"executors"`
	// Stalled counts the stalled runs of each workflow that has any.
	Stalled map[string]int `json:"stalled"`
	// WorkerVersions are the distinct versions among Executors.
	WorkerVersions []string `json:"worker_versions"`
	// RecentRuns are the twenty most recently updated runs.
	RecentRuns []Run     `json:"recent_runs"`
	CheckedAt  time.Time `json:"checked_at"`
}

// Workflow is a workflow that can be started.
type Workflow struct {
	Name             string   `json:"name"`
	Queue            string   `json:"queue"`
	Summary          string   `json:"summary,omitempty"`
	HeartbeatSeconds float64  `json:"heartbeat_seconds,omitempty"`
	Steps            []string `json:"steps,omitempty"`
	Signals          []string `json:"signals,omitempty"`
	Updates          []string `json:"updates,omitempty"`
	// Arguments is a JSON Schema, and so is each of SignalPayloads and UpdatePayloads.
	Arguments      json.RawMessage            `json:"arguments,omitempty"`
	SignalPayloads map[string]json.RawMessage `json:"signal_payloads,omitempty"`
	UpdatePayloads map[string]json.RawMessage `json:"update_payloads,omitempty"`
}

// Queue is the state of one named queue, across all workers.
type Queue struct {
	Name              string  `json:"name"`
	Backlog           int64   `json:"backlog"`
	OldestWaitSeconds float64 `json:"oldest_wait_seconds"`
	// Polled is true when a live worker takes from the queue.
	Polled bool `json:"polled"`
	// Unserved counts, by workflow, the runs of the backlog that no live worker can take.
	Unserved map[string]int `json:"unserved,omitempty"`
	Limits   Limits         `json:"limits,omitzero"`
}

// Limits bound a queue across all workers. A zero field is no limit.
type Limits struct {
	Concurrency   int     `json:"concurrency,omitempty"`
	PerKey        int     `json:"per_key,omitempty"`
	Rate          int     `json:"rate,omitempty"`
	PeriodSeconds float64 `json:"period_seconds,omitempty"`
}

// Executor is a live worker process.
type Executor struct {
	ID                 string    `json:"id"`
	Name               string    `json:"name"`
	ApplicationVersion string    `json:"application_version"`
	Queues             []string  `json:"queues"`
	Draining           bool      `json:"draining"`
	LastSeen           time.Time `json:"last_seen"`
}

// Readiness says whether work may be sent here, and which part is down if not.
type Readiness struct {
	Ready  bool   `json:"ready"`
	Parts  Parts  `json:"parts"`
	Detail string `json:"detail"`
}

// Parts are the three things that readiness depends on.
type Parts struct {
	Frontend Part `json:"frontend"`
	Database Part `json:"database"`
	Workers  Part `json:"workers"`
}

// Part is the state of one of the Parts.
type Part struct {
	Ready  bool   `json:"ready"`
	Detail string `json:"detail"`
}
