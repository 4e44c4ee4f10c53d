package verdict

import (
	"cmp"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
)

// goOn returns the verdict for a run that goes on.
func (j *judge) goOn() *Verdict {
	v := &Verdict{Plan: j.plan()}
	a := &v.Amendment
	var adds, drops, changes, moves names
	for _, op := range j.missed {
		if j.Undecided != "" && !j.getsBeyond(op) {
			a.Excuse = append(a.Excuse, op.Seq) // The operator expects the real answers to lead there.
			continue
		}
		a.Drop = append(a.Drop, op.Seq)
		drops.add(op.Key)
	}
	for _, b := range j.branches {
		var placed []*Event
		for _, e := range b.reaches {
			v.Provisional = v.Provisional || e.Guessed && j.isAdded(e)
			switch op := e.Recorded; {
			case op == nil:
				if j.isAdded(e) && !j.OldWays[e.Name] {
					adds.add(e.Key)
				}
				if !e.Harmless {
					placed = append(placed, e)
				}
			case op.Standing != journal.Required && op.Standing != journal.Dropped:
			case e.late:
				// The run has yet to get that far, and must be free to until then.
				if moves.add(op.Key); e.Anonymous {
					a.Excuse = append(a.Excuse, op.Seq)
				} else {
					a.Drop = append(a.Drop, op.Seq)
				}
			default:
				if op.Standing == journal.Dropped {
					a.Keep = append(a.Keep, op.Seq)
					moves.add(op.Key)
				}
				if e.paired {
					if changes.add(op.Key); a.Digests == nil {
						a.Digests = map[int]string{}
					}
					a.Digests[op.Seq] = e.Digest
				}
				if e.onTrack() {
					placed = append(placed, e)
				}
			}
		}
		a.Places = append(a.Places, place(placed, &moves)...)
	}
	var parts []string
	for i, list := range []names{j.oldWays(), adds, drops, changes, moves} {
		if len(list) > 0 {
			parts = append(parts, []string{"needs the old way at ", "adds ", "drops ", "changes ", "moves "}[i]+list.String())
		}
	}
	if len(parts) == 0 && len(a.Excuse) > 0 {
		parts = append(parts, "is undecided")
	}
	v.Outlook, v.Reason = durabletype.Fits, strings.Join(parts, "; ")
	if a.Change = cmp.Or(v.Reason, "nothing"); v.Reason != "" {
		v.Outlook = durabletype.GoesOn
	}
	return v
}

// isAdded reports whether an event is a new operation that will be done though the run has gone past its place.
func (j *judge) isAdded(e *Event) bool {
	return e.isNew() && e.latest != frontier && (e.followedBy > 0 || j.parked())
}

// place returns the placements that put a branch's operations in the order of the code. The recorded ones trade
// the places that they have, and the new ones go in between.
func place(events []*Event, moves *names) (placements []journal.Placement) {
	var places []float64
	for _, e := range events {
		if e.Recorded != nil {
			places = append(places, e.Recorded.Place)
		}
	}
	slices.Sort(places)
	var waiting []*Event
	previous := 0.0
	placeWaiting := func(before float64) {
		from := max(previous, before-1) // Nearness keeps them in order with other branches' records too.
		for i, added := range waiting {
			placements = append(placements, journal.Placement{Key: added.Key, Place: from + (before-from)*float64(i+1)/float64(len(waiting)+1)})
		}
		previous, waiting = before, nil
	}
	for _, e := range events {
		if e.Recorded == nil {
			waiting = append(waiting, e)
			continue
		}
		if placeWaiting(places[0]); places[0] != e.Recorded.Place {
			placements = append(placements, journal.Placement{Key: e.Recorded.Key, Place: places[0]})
			moves.add(e.Recorded.Key)
		}
		places = places[1:]
	}
	// Those at the branch's end come before what was recorded after it was joined.
	if len(waiting) > 0 && waiting[0].nextAnchor > previous && waiting[0].nextAnchor != frontier {
		placeWaiting(waiting[0].nextAnchor)
	}
	return placements
}

// names lists the first few operations of a kind of change, without their branches and numbers.
type names []string

const maxNames = 3

func (n *names) add(key durabletype.Key) {
	if len(*n) > maxNames {
		return
	}
	if name := shortName(key); !slices.Contains(*n, name) {
		*n = append(*n, name)
	}
}

func (n names) String() string {
	if len(n) > maxNames {
		return strings.Join(n[:maxNames], ", ") + " and more"
	}
	return strings.Join(n, ", ")
}
