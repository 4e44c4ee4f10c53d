package wire

import (
	"encoding/json"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Outline sums up a run's whole history. Each list has at most 1,000 entries.
type Outline struct {
	// Steps has the name of each step, in the order in which they were first recorded.
	Steps []string `json:"steps"`
	// Causes are the failures that a failed run's ending is made of, where that is known, and Failures the latest of the others.
	Causes   []Step `json:"causes"`
	Failures []Step `json:"failures"`
}

type (
	// Published has the names of a run's states and streams.
	Published = durabletype.Published
	// Omitted stands for a value that an answer leaves out.
	Omitted = durabletype.Omitted
)

// The names of the values that every run has.
const (
	ValueArguments = "arguments"
	ValueResult    = "result"
)

// maxBriefValue is the size past which the library's timelines leave a value out too.
const maxBriefValue = 16 << 10

// Brief returns the run without arguments or a result that are over 16 KiB.
func (r Run) Brief() Run {
	shorten := func(name string, value *json.RawMessage, omitted **Omitted) {
		if len(*value) > maxBriefValue {
			*value, *omitted = nil, &Omitted{Name: name, Bytes: len(*value)}
		}
	}
	shorten(ValueArguments, &r.Arguments, &r.ArgumentsOmitted)
	shorten(ValueResult, &r.Result, &r.ResultOmitted)
	return r
}

// Session says who a caller is, and what this server would do for them.
type Session struct {
	Caller string   `json:"caller"`
	Scopes []string `json:"scopes"`
	// Abilities names the optional parts of the API that the engine has. The others answer 501.
	Abilities []string `json:"abilities"`
}
