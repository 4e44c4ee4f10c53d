package effects

import (
	"fmt"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// FindChild returns a child that the run has started in any round. A round drops the endings of the last,
// so that of a child which has ended is delivered again. The parent's lock keeps any other from ending meanwhile.
func FindChild(b *exec.Branch, workflow, uid string, ignoresCancel bool, edit steps.Edit) (store.Started, error) {
	uid = names.Tidy(uid)
	child := store.Started{ID: store.NewID(), UID: uid, Workflow: workflow} // For a rehearsal.
	if err := durabletype.CheckName("the child's uid", uid); err != nil {
		return child, err
	}
	name := "find " + uid
	find := together(0, func(t *transition.Txn, r *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
		lookup := &store.Lookup{Ref: store.Ref{UID: uid}, WithValue: true}
		t.Batch.Lookups = append(t.Batch.Lookups, lookup)
		return func(t *transition.Txn) (transition.Stage, error) {
			found := lookup.Run
			if err := checkChild(&r.Row, found, workflow, uid); err != nil {
				return nil, err
			}
			if found.Status.Ended() && !b.HasHeard(store.ChildTopic(found.ID)) {
				report := t.Report(&found.Row, found.Outcome, r.InboxBytes)
				report.Key += fmt.Sprintf("/%d", r.Inbox) // The first one's key is still remembered.
				t.Deliver(r, report)
			}
			*outcome = store.PlainValue(store.Started{ID: found.ID, UID: uid, Workflow: workflow, Found: true})
			return nil, nil
		}, nil
	})
	// It is recorded like a start, so that a fork keeps the child's ending.
	err := ops.Do(b, &ops.Effect{Kind: durabletype.KindChild, Name: name, IgnoresCancel: ignoresCancel, Edit: edit, Change: find}, &child)
	return child, err
}

// checkChild refuses a run whose ending the parent can't have. A fork is not told when its source's children end.
func checkChild(parent *store.Row, child *store.Run, workflow, uid string) error {
	switch {
	case child == nil:
		return durabletype.ErrNotFound.Withf("no run has the uid %q", uid)
	case child.Workflow != workflow:
		return durabletype.ErrUIDTaken.Withf("the uid %q belongs to a run of %s", uid, child.Workflow)
	case child.Parent == parent.ID:
	case !slices.Contains(parent.Sources, child.Parent):
		return durabletype.ErrUIDTaken.Withf("the run %q is not a child of this one", uid)
	case !child.Status.Ended():
		return durabletype.ErrConflict.Withf("this run is a fork, and %q is another's child and still open; let it end, and retry this run", uid)
	}
	return nil
}
