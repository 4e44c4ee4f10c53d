package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestCommandsGiveReasonsAndSayWhatToRedo(t *testing.T) {
	t.Parallel()
	r, calls := rig.Memory(t), &rig.Tally{}
	paid := durable.Signal[bool]{Name: "paid"}
	payout := func(first string) durable.Handler {
		return durable.Workflow[struct{}, bool]{Name: "Payout"}.Handle(func(ctx durable.Context, _ struct{}) (bool, error) {
			pay := func(way string) error {
				return durable.Do(ctx, way, func(context.Context) error {
					if calls.Add(way) == 1 {
						return &durable.Error{Code: "DECLINED", Message: "no"}
					}
					return nil
				})
			}
			if wire, cheque := pay(first), pay("cheque, by post"); wire != nil && cheque != nil {
				return false, errors.New("nothing worked")
			}
			return paid.Receive(ctx, durable.Forever)
		})
	}
	worker := r.Worker(payout("wire"))
	cli := terminalOver(t, r, payout("wire"))
	cli.run(7, "start", "Payout", "--uid", "p", "--wait")
	assert.Contains(t, cli.run(4, "retry", "p"), `"wire", "cheque, by post"`)
	cli.run(80, "retry", "p", "--redo", "wire", "--redo-none")
	cli.run(0, "retry", "p", "--redo-none")
	r.Until("p", durable.Failed)
	cli.run(0, "retry", "p", "--redo", "cheque, by post", "--reason", "new chequebook")
	r.Until("p", durable.Waiting)
	assert.Equal(t, map[string]int{"wire": 1, "cheque, by post": 2}, calls.All())

	cli.run(0, "pause", "p", "--reason", "an audit")
	cli.run(0, "resume", "p", "--reason", "it is over")
	cli.run(0, "signal", "p", "spare", "1")
	worker.Stop(t.Context())
	r.Node(durable.Config{Workflows: []durable.Handler{payout("transfer")}, Version: "2"})
	cli.run(0, "signal", "p", "paid", "true")
	r.Eventually("it stalls", func() bool { return r.Describe("p").Stalled != nil })
	cli.run(0, "accept", "p", "--reason", "only a rename")
	r.Until("p", durable.Completed)

	described := cli.run(0, "describe", "p")
	for _, line := range []string{
		`cheque, by post \(before a retry\) +failed .* DECLINED`, `cheque, by post +completed`, `spare \(unread\) `, `paid  `,
		`retry .* console +new chequebook .*nothing worked`, `pause .* console +an audit`, `resume .* console +it is over`,
		`accept .* console +only a rename +JOURNAL_MISMATCH`,
	} {
		assert.Regexp(t, `(?m)^`+line, described)
	}
	assert.Regexp(t, `(?m)^fork .* console +a trial`, cli.run(0, "fork", "p", "--reason", "a trial"))
}
