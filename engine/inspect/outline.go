package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Outline sums up a run's whole history.
func (in Inspector) Outline(ctx context.Context, uid string) (durabletype.Outline, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	if err != nil {
		return durabletype.Outline{}, err
	}
	var causes []int
	if run.Status == durabletype.Failed {
		causes = run.Causes
	}
	return transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) (o durabletype.Outline, err error) {
		if o.Steps, err = in.runner.Store.StepNames(ctx, run.ID, durabletype.OutlineLimit); err != nil {
			return o, err
		}
		failed, err := in.runner.Store.FailedRecords(ctx, run.ID, causes, durabletype.OutlineLimit)
		slices.SortFunc(failed, func(a, b store.Record) int { return cmp.Compare(a.Seq, b.Seq) })
		for i, record := range failed {
			list := &o.Failures
			if _, isCause := slices.BinarySearch(causes, record.Seq); isCause {
				list = &o.Causes
			}
			*list = append(*list, in.fold(failed[i:i+1])...)
		}
		return o, err
	})
}

// Published lists the names of a run's states and streams.
func (in Inspector) Published(ctx context.Context, uid string) (durabletype.Published, error) {
	run, err := in.runner.Lookup(ctx, nil, store.Lookup{Ref: store.Ref{UID: uid}})
	if err != nil {
		return durabletype.Published{}, err
	}
	return transition.Ask(ctx, in.runner.CallTimeout, func(ctx context.Context) (p durabletype.Published, err error) {
		if p.States, err = in.runner.Store.PublishedNames(ctx, run.ID, store.PublishedState, durabletype.OutlineLimit); err == nil {
			p.Streams, err = in.runner.Store.PublishedNames(ctx, run.ID, store.PublishedStream, durabletype.OutlineLimit)
		}
		slices.Sort(p.States)
		slices.Sort(p.Streams)
		return p, err
	})
}
