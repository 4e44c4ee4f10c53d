package ops

import (
	"github.com/datalayer/datalayer-durable/durable"
)

type invoice struct {
	Customer string   `json:"customer"`
	Cents    int64    `json:"cents"`
	Urgent   bool     `json:"urgent,omitempty"`
	Lines    []string `json:"lines,omitempty"`
}

var (
	bill    = durable.Workflow[invoice, invoice]{Name: "Bill"}
	amended = durable.Signal[invoice]{Name: "amended"}
	billing = bill.Handle(func(ctx durable.Context, _ invoice) (invoice, error) { return amended.Receive(ctx, durable.Forever) }, amended)
)

func key(name string) string { return "dialog [data-key=" + name + "]" }
