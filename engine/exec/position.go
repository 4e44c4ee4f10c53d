package exec

import (
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// whereBranchesStand says where the branches stand, or is nil if the code may yet turn out not to fit the journal.
func (x *Execution) whereBranchesStand() *store.Position {
	if !x.confirmed || x.root.dead {
		return nil
	}
	position := &store.Position{After: x.journal.LastSeq}
	x.root.addTo(position)
	slices.Sort(position.At)
	return position
}

func (b *Branch) addTo(position *store.Position) {
	labels := journal.PositionLabels(b.at.Kind, b.at.Name, b.at.Topics)
	// A blocked branch with no label is asleep, or waits for other branches.
	position.Partial = position.Partial || len(labels) == 0 && (b.blocker == nil || b.blocker.awaitsReplay)
	for _, label := range labels {
		position.Add(label)
	}
	for sub := range b.branches {
		sub.addTo(position)
	}
}

// Working lists the paths of the live branches, but for those that wait for a message, a sleep or another branch.
func (x *Execution) Working() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.root.addWorking(nil)
}

func (b *Branch) addWorking(paths []string) []string {
	if !b.dead && (b.blocker == nil || b.blocker.awaitsReplay || b.at.Kind == durabletype.KindStep) {
		paths = append(paths, b.cursor.Path)
	}
	for sub := range b.branches {
		paths = sub.addWorking(paths)
	}
	return paths
}

// release ends the execution so that another worker takes the run.
func (x *Execution) release() { x.finish(host.Ending{Release: true, Position: x.whereBranchesStand()}) }
