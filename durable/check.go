package durable

import "github.com/datalayer/datalayer-durable/durable/durabletype"

type (
	// Verdict is what a rehearsal of a run found.
	Verdict = durabletype.Verdict
	// Outlook says what a build would do with a run.
	Outlook = durabletype.Outlook
	// ReplayReport is what a build would do with the open runs of a database.
	ReplayReport = durabletype.ReplayReport
	// ReplayGroup is the runs of a workflow that have the same verdict.
	ReplayGroup = durabletype.ReplayGroup
)

// The outlooks.
const (
	Fits       = durabletype.Fits       // The code reaches what the run recorded, and does nothing else on the way.
	GoesOn     = durabletype.GoesOn     // The code has changed on the run's way, safely.
	Stalls     = durabletype.Stalls     // The run would stall.
	NoWorkflow = durabletype.NoWorkflow // The build doesn't have the run's workflow.
)
