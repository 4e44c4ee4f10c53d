package features

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// Each of these is a way for a run to take its messages, and the fact that lists them.
	batched   kind = "batched"
	debounced kind = "debounced"
	// polled takes one message or none, since a start brings none.
	polled kind = "polled"
	// sent is an accepted message. Its first letter is its sender.
	sent kind = "sent"
	// created is a start that was told that its run was new.
	created kind = "created"

	batchSize, messagesPerSender = 3, 4
	gatherTime                   = 100 * time.Millisecond
)

var (
	inbox   = durable.Workflow[kind, string]{Name: "Inbox", Queue: Queue}
	message = durable.Signal[string]{Name: "message"}
	// senders says how the runs that each sender starts gather.
	senders = map[string]kind{"a": batched, "b": batched, "c": debounced}
)

// emptyInbox gathers once and ends, so messages keep meeting a run that is ending.
func emptyInbox(ctx durable.Context, how kind) (string, error) {
	return done, inside(ctx, func() error {
		messages, err := gather(ctx, how)
		if err != nil {
			return err
		}
		return record(ctx, how, strings.Join(messages, " "))
	})
}

func gather(ctx durable.Context, how kind) ([]string, error) {
	switch how {
	case batched:
		return message.Batch(ctx, batchSize, gatherTime)
	case debounced:
		return message.Debounce(ctx, gatherTime, 3*gatherTime)
	}
	one, err := message.Receive(ctx, gatherTime)
	if errors.Is(err, durable.ErrTimeout) {
		return nil, nil
	}
	return []string{one}, err
}

func playInbox(ctx context.Context, c *caller) {
	pause := func() { _ = workload.Idle(ctx, rand.N(6*gatherTime)) }
	var callers sync.WaitGroup
	for sender, how := range senders {
		callers.Go(func() {
			for i := range messagesPerSender {
				pause()
				text := fmt.Sprint(sender, i)
				c.insist(ctx, "sending "+text, func(ctx context.Context) error {
					return message.Send(ctx, c.Client, c.uid("inbox"), text, durable.IdempotencyKey(text), inbox.OrStart(how))
				})
				c.note(sent, sender, text)
			}
		})
	}
	for range messagesPerSender {
		c.insist(ctx, "starting again", func(ctx context.Context) error {
			run, err := inbox.Start(ctx, c.Client, c.uid("inbox"), polled, durable.StartAgain())
			if err == nil && !run.Existed {
				c.note(created, "inbox", "")
			}
			return err
		})
		pause()
	}
	callers.Wait()
}

func checkInbox(c *checker) {
	var handled []string
	for _, f := range c.facts {
		if f.Kind != batched && f.Kind != debounced && f.Kind != polled {
			continue
		}
		messages := strings.Fields(f.Value)
		if handled = append(handled, messages...); f.Kind == batched && len(messages) > batchSize {
			c.violate(batchTooLarge, "%v", messages)
		}
	}
	// A stable sort keeps the order of each sender's messages.
	bySender := func(messages []string) []string {
		return slices.SortedStableFunc(slices.Values(messages), func(a, b string) int { return strings.Compare(a[:1], b[:1]) })
	}
	c.expect(workload.WrongSignal, bySender(handled), bySender(c.values(sent))...)
	c.expectInside(1)
	// A start that went unanswered may have made one more.
	if starts, runs := len(c.all(created)), len(c.all(polled)); runs < starts {
		c.violate(workload.Lost, "%d starts were told of a new run, and %d ran", starts, runs)
	}
}
