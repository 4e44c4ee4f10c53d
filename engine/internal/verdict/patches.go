package verdict

import (
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
)

// findPatches notes which new calls of Patched the run has gone past.
func (j *judge) findPatches(v *Verdict) {
	v.PassedPatches = map[durabletype.Key]bool{}
	for _, e := range j.Events {
		if e.isNew() && e.Key.Kind == durabletype.KindMark && strings.HasPrefix(e.Name, journal.PatchPrefix) {
			v.PassedPatches[e.Key], v.HasPatchAhead = e.followedBy > 0, v.HasPatchAhead || e.followedBy == 0
		}
	}
}

// oldWays says at which patches the run takes the old way, which the code must keep while the run is open.
func (j *judge) oldWays() (oldWays names) {
	for _, name := range slices.Sorted(maps.Keys(j.OldWays)) {
		oldWays.add(durabletype.Key{Kind: durabletype.KindMark, Name: name})
	}
	return oldWays
}
