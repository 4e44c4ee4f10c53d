package durabletype

import "time"

// Stall is why an open run can't go on as it is.
type Stall struct {
	// Cause has the code of ErrMismatch, ErrPanic, ErrBadValue, ErrMisuse, ErrNotAllowed or ErrQuarantined.
	Cause *Error
	// Version is the application version that the run stalled on.
	Version string
	Since   time.Time
	// Acceptable is set if the cause is a doubt, which an operator can settle by accepting it.
	Acceptable bool
}

// StallObserver is an [Observer] that is also told of stalls.
type StallObserver interface {
	// Stalled is called by the process that commits a run's stall, once for each build that stalls on it.
	Stalled(workflow, uid string, cause *Error)
}

// Outlook says what a build would do with a run.
type Outlook string

// The outlooks.
const (
	// Fits means that the code reaches what the run recorded, and does nothing else on the way.
	Fits Outlook = "fits"
	// GoesOn means that the code has changed on the run's way, and that the change is safe.
	GoesOn Outlook = "goes on"
	// Stalls means that the run would stall.
	Stalls Outlook = "stalls"
	// NoWorkflow means that the build doesn't have the run's workflow.
	NoWorkflow Outlook = "no workflow"
)

// Verdict is what a rehearsal of a run found.
type Verdict struct {
	Outlook Outlook
	// Reason says in a line what has changed, in words that are the same for runs that meet the same change.
	Reason string
	// Provisional is set if the verdict rests on an answer that the rehearsal invented for a new operation.
	// The real answer may steer the code elsewhere, and the run is then rehearsed again.
	Provisional bool
	// Cause is the error that the run would stall with.
	Cause *Error
}

// ReplayReport is what a build would do with the open runs of a database.
type ReplayReport struct {
	// Runs counts the runs that were rehearsed, and Stalls those of them that would stall.
	Runs, Stalls int
	// Groups has the runs that would stall first, and larger groups before smaller.
	Groups []ReplayGroup
}

// ReplayGroup is the runs of a workflow that have the same verdict.
type ReplayGroup struct {
	Workflow string
	// Verdict's Cause is that of the first example.
	Verdict
	Runs int
	// Examples holds up to five uids.
	Examples []string
}
