package mistakes

import (
	"context"
	"database/sql"
	"math/big"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durablevet/testdata/helpers"
)

type money struct{ cents int }

func results(ctx durable.Context, price func(context.Context) (money, error)) {
	durable.Step(ctx, "a", price)                                                                            // want `^mistakes.money does not survive JSON: field cents is unexported \(export it`
	durable.GoStep(ctx, "b", price)                                                                          // want `cents is unexported`
	durable.TxStep(ctx, "c", func(context.Context, pgx.Tx) (map[string][]*money, error) { return nil, nil }) // want `cents is unexported`
	durable.SQLStep(ctx, "c", func(context.Context, *sql.Tx) ([]money, error) { return nil, nil })           // want `cents is unexported`
	helpers.Retrying(ctx, "d", func() (money, error) { return money{}, nil })                                // want `cents is unexported`
	outer[money](ctx)                                                                                        // want `cents is unexported`
}

func outer[T any](ctx durable.Context) { inner[int, T](ctx) }

func inner[_, T any](ctx durable.Context) { durable.Signal[T]{}.Receive(ctx, 0) }

type (
	partial struct {
		ID   string
		Line struct{ Price money }
	}
	left  struct{ ID string }
	right struct{ ID string }
	tie   struct {
		left
		right
	}
	shadow struct {
		left
		ID int
	}
	retagged struct {
		A int `json:"B"`
		B int
	}
	skipped struct {
		A int `json:"-"`
	}
	stamped struct {
		time.Time
		Note string
	}
	writeOnly int
)

func (writeOnly) MarshalText() ([]byte, error) { return nil, nil }

var (
	_ durable.Workflow[money, int] // want `cents is unexported`
	_ durable.Workflow[int, money] // want `cents is unexported`
	_ durable.Signal[money]        // want `cents is unexported`
	_ durable.State[money]         // want `cents is unexported`
	_ durable.Stream[money]        // want `cents is unexported`
	_ durable.Progress[money]      // want `cents is unexported`
	_ helpers.Inbox[money]         // want `cents is unexported`

	_ durable.State[partial]               // want `field Line.Price.cents is unexported`
	_ durable.State[tie]                   // want `field left.ID is dropped.*field right.ID is dropped`
	_ durable.State[shadow]                // want `JSON: field left.ID is dropped, as ID has the JSON name "ID" too [^;]*$`
	_ durable.State[retagged]              // want `JSON: field B is dropped[^;]*$`
	_ durable.State[skipped]               // want `it stores none of its fields`
	_ durable.State[stamped]               // want `field Note is hidden by the MarshalJSON of the embedded Time`
	_ durable.State[writeOnly]             // want `has MarshalText but nothing to read that back \(add UnmarshalText\)`
	_ durable.State[map[string]big.Int]    // want `has MarshalJSON only on its pointer`
	_ durable.State[struct{ *left }]       // want `embedded pointer to an unexported struct`
	_ durable.State[struct{ Value any }]   // want `field Value is an interface`
	_ durable.State[[]error]               // want `it is an interface`
	_ durable.State[struct{ Done func() }] // want `field Done is a func\(\), which JSON can't hold`
	_ durable.State[[1]complex128]         // want `JSON can't hold`
	_ durable.State[map[left]int]          // want `has keys`
	_ durable.State[map[writeOnly]int]     // want `has keys`
)
