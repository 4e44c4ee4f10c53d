package mistakes

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable"
)

var budget = durable.Carried[money]{Name: "budget"} // want `cents is unexported`

func carries(ctx durable.Context) {
	durable.Do(ctx, "a", func(context.Context) error {
		budget.Of(ctx) // want `a step uses the outer durable.Context`
		return nil
	})
	budget.From(context.Background()) // want `works only in a step`
}
