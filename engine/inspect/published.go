package inspect

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// State decodes the value that a run last published under a name, and reports whether there was one.
func (in Inspector) State(ctx context.Context, uid, name string, out any) (bool, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	if err := cmp.Or(err, durabletype.CheckName("the name", names.Tidy(name))); err != nil {
		return false, err
	}
	if name == names.Tidy(name) {
		if found, err := in.Latest(ctx, run.ID, store.PublishedState, name, out); found || err != nil {
			return found, err
		}
	}
	if name, err = in.publishedName(ctx, run.ID, store.PublishedState, name); name == "" || err != nil {
		return false, err
	}
	return in.Latest(ctx, run.ID, store.PublishedState, name, out)
}

// publishedName returns the name under which a run has published what a written name means, or "" if it has yet to.
func (in Inspector) publishedName(ctx context.Context, run store.ID, kind store.PublicationKind, written string) (string, error) {
	known, err := transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) ([]string, error) {
		return in.runner.Store.PublishedNames(ctx, run, kind, namesCompared)
	})
	switch {
	case err != nil:
		return "", err
	case len(known) < namesCompared:
		return names.Match(written, known)
	}
	return names.Chosen(written, func(name string) (bool, error) {
		items, err := in.readPublications(ctx, run, kind, name, -1)
		return len(items) > 0, err
	})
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
	if err := cmp.Or(err, durabletype.CheckName("the name", names.Tidy(query.Name))); err != nil {
		return err
	}
	var name string
	drain := func() (stopped bool, err error) {
		if name == "" {
			if name, err = in.publishedName(ctx, run.ID, store.PublishedStream, query.Name); name == "" || err != nil {
				name = ""
				return false, err
			}
		}
		for {
			items, err := in.readPublications(ctx, run.ID, store.PublishedStream, name, query.After)
			size := 0
			for _, item := range items {
				query.After, size = item.Offset, size+len(item.Value)
				if !each(item, func(out any) error { return in.decodeItem(&item, out) }) {
					return true, nil
				}
			}
			if len(items) < itemsPerRead && size < store.PageBytes {
				return false, err
			}
		}
	}
	if !query.Follow {
		_, err := drain()
		return err
	}
	readThrough := 0
	return in.runner.Watch(ctx, func(*store.Outcome) (bool, error) {
		// The status is read first, so that the items of a run seen as ended are all there.
		current, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{ID: run.ID}})
		if err != nil {
			return false, err
		}
		if current.StreamItems == readThrough && !current.Status.Ended() {
			return false, nil
		}
		stopped, err := drain()
		if err == nil {
			readThrough = current.StreamItems
		}
		return stopped || err == nil && current.Status.Ended(), err
	}, store.Notice{Kind: store.StreamGrew, ID: run.ID}, store.Notice{Kind: store.RunEnded, ID: run.ID})
}

func (in Inspector) decodeItem(item *store.Publication, out any) error {
	if item.Value == "" {
		return durabletype.ErrTrimmed.Withf("the run has trimmed the items of %q up to offset %d; read after %[2]d for those that are left", item.Name, item.Offset)
	}
	return in.runner.Coder.Decode(item.Value, out)
}

const (
	itemsPerRead = 1000
	// namesCompared bounds the search for a name in another letter case. A run that has more makes them from ids.
	namesCompared = 100
)
