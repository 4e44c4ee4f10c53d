// Package account is a workflow with an update, for the tests of the API and of all that calls it.
package account

import "github.com/datalayer/datalayer-durable/durable"

// Balance is the input of the workflow Account.
type Balance struct {
	Amount int64 `json:"amount"`
}

// Handler answers each withdrawal. One of 0 ends it without an answer, and a negative one stalls it.
func Handler(queue string) durable.Handler {
	withdraw := durable.Update[int64, int64]{Name: "withdraw"}
	return durable.Workflow[Balance, int64]{Name: "Account", Queue: queue}.Handle(func(ctx durable.Context, balance Balance) (int64, error) {
		for {
			call, err := withdraw.Receive(ctx, durable.Forever)
			switch {
			case err != nil || call.Request == 0:
				return balance.Amount, err
			case call.Request < 0:
				panic("negative")
			case call.Request > balance.Amount:
				// A code that the API has a status for.
				err = call.Refuse(ctx, durable.ErrInvalid.Withf("only %d is left", balance.Amount))
			default:
				balance.Amount -= call.Request
				err = call.Reply(ctx, balance.Amount)
			}
			if err != nil {
				return 0, err
			}
		}
	}, withdraw)
}
