package durabletype

import "time"

// RetentionRule says how long some ended runs are kept. Of the rules that fit a run, one that names its workflow
// and its status comes first, then one that names its workflow, and then one that names its status.
type RetentionRule struct {
	// Workflow is empty for any.
	Workflow string
	// Status is Completed, Failed or Cancelled, or empty for all three.
	Status Status
	// Keep is the time from the run's ending. It may be durable.Forever.
	Keep time.Duration
}
