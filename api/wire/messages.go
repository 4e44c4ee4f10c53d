package wire

import "encoding/json"

// Start is the body of a start.
type Start struct {
	Workflow string `json:"workflow"`
	// TaskUID names the run. Starting it again answers the run that exists.
	TaskUID string `json:"task_uid"`
	// Queue is empty for the workflow's own queue.
	Queue     string          `json:"queue"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Again asks for a new run if the one that has the uid has ended.
	Again bool `json:"again,omitempty"`
	// Labels are what a search can find the run by.
	Labels map[string]string `json:"labels,omitempty"`
}

// Send is the body of a signal or an update.
type Send struct {
	Name    string          `json:"name"`
	Payload json.RawMessage `json:"payload,omitempty"`
	OrStart *OrStart        `json:"or_start,omitempty"`
}

// Cancel is the body of a cancel or a termination.
type Cancel struct {
	Reason string `json:"reason"`
}

// Repair is the body of a pause, a resume, an acceptance or a retry.
type Repair struct {
	Reason string `json:"reason,omitempty"`
	// Redo is for a retry. Unless it is nil, it names the failed operations to do again, which may be none.
	Redo []string `json:"redo,omitzero"`
}

// Fork is the body of a fork.
type Fork struct {
	// TaskUID names the new run.
	TaskUID string `json:"task_uid"`
	// Step is the first step that the new run does again, or empty for all of them.
	Step   string `json:"step"`
	Reason string `json:"reason,omitempty"`
}

// State is a value that a run has published.
type State struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// Event is one entry of a run's stream.
type Event struct {
	// Offset rises with each entry, and is the event's id over HTTP.
	Offset int
	Value  json.RawMessage
}

// Ack answers a signal, a cancel and the other commands.
type Ack struct {
	OK bool `json:"ok"`
	// Reports is what other services said when they were told, by service name.
	Reports map[string]Report `json:"reports,omitempty"`
}

// Report is what came of passing a cancel on to the service that does the work.
type Report struct {
	// Cancelled is true when that service agreed to stop.
	Cancelled bool `json:"cancelled"`
	// State is the work's state, in that service's own words.
	State  string `json:"state,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Page answers a list.
type Page struct {
	Items []Run `json:"items"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"next_cursor,omitempty"`
}

// Problem is the body of every answer that is not a success.
type Problem struct {
	Detail string `json:"detail"`
}
