package features

import (
	"context"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

var (
	// tally adds one message to the last result of its uid, and ends. The rest pass to the next run.
	tally   = durable.Workflow[struct{}, string]{Name: "Tally", Queue: Queue}
	tallied = []string{"one", "two", lastMessage}
)

func addToTally(ctx durable.Context, _ struct{}) (string, error) {
	last, _, err := tally.LastResult(ctx)
	if err != nil {
		return "", err
	}
	text, err := message.Receive(ctx, durable.Forever)
	return last + "/" + text, err
}

func playTally(ctx context.Context, c *caller) {
	for _, text := range tallied {
		c.insist(ctx, "sending "+text, func(ctx context.Context) error {
			return message.Send(ctx, c.Client, c.uid("tally"), text, durable.IdempotencyKey(text), tally.OrStart(struct{}{}))
		})
	}
	c.inspect(ctx, "tally", func(run *durable.Description) error {
		if run.Error == nil && !strings.Contains(string(run.Result), lastMessage) {
			return errNotYet
		}
		return nil
	})
	c.await(ctx, "tally")
}

func checkTally(c *checker) {
	c.expect(wrongLastResult, c.values(ended), "/"+strings.Join(tallied, "/"))
}
