package catalog

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// LineLabel is the label that holds the key of the line which a run joined when it was accepted. See Workflow.Line.
const LineLabel = "durable.line"

// Turn has the steps that follow wait, holding no worker, until no other run has a turn with the same key.
type Turn struct {
	// Key is from [TurnKey]. Runs get it in the order in which they ask, or if it is [Run.Line], in which they were accepted.
	Key string `json:"key"`
	// Through names the last step of the turn.
	Through string `json:"through"`
	// Until, unless zero, is when a run that is still waiting fails with CodeTimeout, and the message Late.
	Until time.Time `json:"until,omitzero"`
	Late  string    `json:"late,omitempty"`
}

// TurnKey is the key for one thing of a kind. It is short enough for any engine, whatever the thing is called.
func TurnKey(kind, name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s:%x", kind, sum[:12])
}

// Line is the key of the line that the run joined when it was accepted, or empty. It is gone once the turn is over.
func (r Run) Line() string { return r.Labels[LineLabel] }

// DoneThenWait is [Done], after which the run waits for a turn.
func DoneThenWait(value any, turn Turn) (Answer, error) {
	return Answer{Value: value, Turn: &turn}, nil
}
