package inspect

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// State decodes the value that a run last published under a name, and reports whether there was one.
func (in Inspector) State(ctx context.Context, uid, name string, out any) (bool, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	if err := cmp.Or(err, durabletype.CheckName("the name", name)); err != nil {
		return false, err
	}
	return in.Latest(ctx, run.ID, store.PublishedState, name, out)
}

// Latest decodes the value that a run keeps under a name, and reports whether there is one.
func (in Inspector) Latest(ctx context.Context, run store.ID, kind store.PublicationKind, name string, out any) (bool, error) {
	items, err := in.readPublications(ctx, run, kind, name, -1)
	if err != nil || len(items) == 0 {
		return false, err
	}
	return true, in.runner.Coder.Decode(items[0].Value, out)
}

func (in Inspector) readPublications(ctx context.Context, run store.ID, kind store.PublicationKind, name string, after int) ([]store.Publication, error) {
	return transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) ([]store.Publication, error) {
		return in.runner.Store.ReadPublications(ctx, run, kind, name, after, itemsPerRead)
	})
}

// StreamQuery selects the items of a run's stream that follow an offset.
type StreamQuery struct {
	UID, Name string
	After     int
	// Follow waits for more items until the run has ended.
	Follow bool
}

// ReadStream calls each for the selected items, in order, until it returns false.
func (in Inspector) ReadStream(ctx context.Context, query StreamQuery, each func(item store.Publication, decode func(out any) error) bool) error {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: query.UID}})
	if err := cmp.Or(err, durabletype.CheckName("the name", query.Name)); err != nil {
		return err
	}
	drain := func() (stopped bool, err error) {
		for {
			items, err := in.readPublications(ctx, run.ID, store.PublishedStream, query.Name, query.After)
			for _, item := range items {
				query.After = item.Offset
				if !each(item, func(out any) error { return in.runner.Coder.Decode(item.Value, out) }) {
					return true, nil
				}
			}
			if len(items) < itemsPerRead {
				return false, err
			}
		}
	}
	if !query.Follow {
		_, err := drain()
		return err
	}
	return in.runner.Watch(ctx, func(*store.Outcome) (bool, error) {
		// The status is read first, so that the items of a run seen as ended are all there.
		current, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{ID: run.ID}})
		if err != nil {
			return false, err
		}
		stopped, err := drain()
		return stopped || err == nil && current.Status.Ended(), err
	}, store.Notice{Kind: store.StreamGrew, ID: run.ID}, store.Notice{Kind: store.RunEnded, ID: run.ID})
}

const itemsPerRead = 100
