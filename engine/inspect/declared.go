package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Declarations lists, by name, the workflows of the live workers. Where they differ, the worker that started last is believed.
func (in Inspector) Declarations(ctx context.Context) ([]durabletype.Declaration, error) {
	all, err := transition.Ask(ctx, in.runner.CallTimeout, in.runner.Store.Declarations)
	slices.SortStableFunc(all, func(a, b durabletype.Declaration) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b durabletype.Declaration) bool { return a.Name == b.Name }), err
}
