package host

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Rehearsal is the result of replaying a run with no step called and nothing written.
type Rehearsal struct {
	*verdict.Verdict
	// Doubt names what an operator may accept, if the run stalls.
	Doubt string
	// SameBuild is set if the verdict changes nothing that need be stored.
	SameBuild bool
	// Position is where the run stood, as far as that is known.
	Position *store.Position
	// LastOperation is the Seq of the last record of an operation.
	LastOperation int
	// Ending is the body's, if it returned with no answer invented.
	Ending *Ending
	// Next describes the first operation that the code came to and that has no record, if there is one.
	Next string
	// Passed holds the new calls of Patched that the run has gone past.
	Passed map[durabletype.Key]bool
}
