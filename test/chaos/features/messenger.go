package features

import (
	"context"
	"fmt"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	// labelled is the labels that the messenger ended with.
	labelled kind = "labelled"

	lastMessage = "three"
)

var (
	// messenger sends the first of its messages, and continues as new with the rest.
	messenger = durable.Workflow[[]string, string]{Name: "Messenger", Queue: Queue}
	listener  = durable.Workflow[struct{}, string]{Name: "Listener", Queue: Queue}
	// signature is carried by the messenger, and so by its signals.
	signature = durable.Carried[string]{Name: "signature"}
)

func sendMessages(ctx durable.Context, messages []string) (string, error) {
	text := messages[0]
	if err := message.SendFrom(ctx, sibling(ctx, "listener"), text); err != nil {
		return "", err
	}
	if err := ctx.SetLabels(map[string]string{"sent": ctx.Labels()["sent"] + "/" + text, "fresh": ""}); err != nil {
		return "", err
	}
	if text != lastMessage {
		return "", messenger.ContinueAsNew(messages[1:])
	}
	refusal := durable.Do(ctx, forbiddenStep, func(context.Context) error { return nil }, untilDone)
	if err := record(ctx, outcome, describe(done, refusal)); err != nil {
		return "", err
	}
	return done, ctx.CancelRun(sibling(ctx, "cancelled"), "as planned")
}

func listen(ctx durable.Context, _ struct{}) (string, error) {
	for {
		text, err := message.Receive(ctx, durable.Forever)
		if err != nil {
			return "", err
		}
		sender, _ := signature.OfSender(ctx)
		own, _ := signature.Of(ctx)
		if err := record(ctx, received, fmt.Sprintf("%s from %s to %s", text, sender, own)); err != nil || text == lastMessage {
			return done, err
		}
	}
}

func playMessenger(ctx context.Context, c *caller) {
	start(ctx, c, visitor, "cancelled", durable.Forever)
	start(signature.With(ctx, "bob"), c, listener, "listener", struct{}{})
	start(signature.With(ctx, "ann"), c, messenger, "messenger", []string{"one", "two", lastMessage},
		durable.Labels(map[string]string{"fresh": "yes", "kept": "yes"}))
	c.await(ctx, "messenger", "listener", "cancelled")
	c.inspect(ctx, "messenger", func(run *durable.Description) error {
		c.note(labelled, "messenger", fmt.Sprint(run.Labels))
		return nil
	})
}

func checkMessenger(c *checker) {
	c.expect(workload.WrongSignal, c.values(received), "one from ann to bob", "two from ann to bob", "three from ann to bob")
	c.expect(wrongLabels, c.values(labelled), "map[kept:yes sent:/one/two/three]")
	c.expect(wrongOutcome, c.values(outcome), errUnwanted.Code)
	c.expectEnding(done, "messenger", "listener")
	c.expectEnding(cancelled, "cancelled")
}
