package store

import (
	"context"
	"strconv"
	"strings"
)

// Outliner reads across a run's whole history.
type Outliner interface {
	// StepNames lists the names of a run's steps, in the order in which each was first recorded.
	StepNames(ctx context.Context, run ID, limit int) ([]string, error)
	// FailedRecords returns records that ended an operation with a failure, without their Value: those
	// whose Seq is in first, and then the latest.
	FailedRecords(ctx context.Context, run ID, first []int, limit int) ([]Record, error)
	// RecordValue and MessageValue return one value whole, or "" if there is none.
	RecordValue(ctx context.Context, run ID, seq int) (Payload, error)
	MessageValue(ctx context.Context, run ID, seq int) (Payload, error)
}

// No stored value starts with this.
const leftOutMark = "#"

// LeftOut stands in a timeline for a value of a size that is too large for it.
func LeftOut(size int) Payload { return Payload(leftOutMark + strconv.Itoa(size)) }

// LeftOutSize returns what [LeftOut] was given, or zero for any other payload.
func (p Payload) LeftOutSize() (size int) {
	if digits, marked := strings.CutPrefix(string(p), leftOutMark); marked {
		size, _ = strconv.Atoi(digits)
	}
	return size
}
