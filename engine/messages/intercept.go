package messages

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/carry"
	"github.com/datalayer/datalayer-durable/engine/intercept"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Intercept calls send inside the interceptors of sends, and of starts too if the signal has one.
// By then the signal has the values that go with it, and send is given the start with its uid, its caller and its values.
func (s *Signal) Intercept(ctx context.Context, chains *intercept.Chains, start *store.Start, send func(context.Context, *store.Start) error) error {
	call := durabletype.SendCall{UID: names.Tidy(s.UID), Name: names.Tidy(s.Name), By: s.By, Update: s.Update, Value: s.Value}
	return chains.Send.Do(ctx, call, func(ctx context.Context) error {
		if s.Carried = carry.Own.From(ctx); start == nil {
			return send(ctx, nil)
		}
		own := *start // Its option may be used again.
		own.UID, own.By = call.UID, cmp.Or(start.By, s.By)
		return chains.Starting(ctx, &own, durabletype.StartCall{}, func(ctx context.Context) error { return send(ctx, &own) })
	})
}
