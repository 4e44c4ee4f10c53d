package correct

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable"
)

var tenant = durable.Carried[string]{Name: "tenant"}

func carries(ctx durable.Context, child durable.Workflow[int, int], seen map[string]bool) {
	for name := range seen {
		if own, _ := tenant.Of(ctx); own == name { // It records nothing, so the order doesn't matter.
			seen[name] = true
		}
	}
	sender, _ := tenant.OfSender(ctx)
	child.Call(ctx, "", 0, tenant.As(sender))
	durable.Step(ctx, "read", func(ctx context.Context) (string, error) { return tenant.From(ctx) })
}
