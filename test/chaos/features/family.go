package features

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable"
)

// parent starts its children in one round, and deals with them in the next. Its input is set in that one.
var parent = durable.Workflow[bool, string]{Name: "Parent", Queue: Queue}

// children stay until they are dismissed or cancelled.
var children = []struct {
	role   string
	policy durable.ChildPolicy
	ending string
}{
	// It completes only if continuing as new did not count as its parent's end.
	{"awaited", durable.CancelChild, done},
	{"dropped", durable.LeaveChild, cancelled},
	{"cancelled", durable.CancelChild, cancelled},
	{"terminated", durable.TerminateChild, durable.ErrTerminated.Code},
	{"survivor", durable.LeaveChild, done},
}

func raiseChildren(ctx durable.Context, continued bool) (string, error) {
	if continued {
		return done, endChildren(ctx)
	}
	for _, child := range children {
		if _, err := visitor.Child(ctx, sibling(ctx, child.role), durable.Forever, durable.OnParentEnd(child.policy)); err != nil {
			return "", err
		}
	}
	return "", parent.ContinueAsNew(true)
}

func endChildren(ctx durable.Context) error {
	branch := durable.Go(ctx, "branch", func(ctx durable.Context) (string, error) { return visit(ctx, durable.Forever) })
	awaited, err := visitor.FindChild(ctx, sibling(ctx, "awaited"))
	if err != nil {
		return err
	}
	dropped, err := visitor.FindChild(ctx, sibling(ctx, "dropped"))
	if err != nil {
		return err
	}
	if err := dismissal.SendFrom(ctx, awaited.UID(), true); err != nil {
		return err
	}
	for _, future := range []*durable.Future[string]{awaited, dropped, branch} {
		if future != awaited {
			if err := future.Cancel(ctx); err != nil {
				return err
			}
		}
		if err := record(ctx, outcome, describe(future.Wait(ctx))); err != nil {
			return err
		}
	}
	return nil
}

func playFamily(ctx context.Context, c *caller) {
	start(ctx, c, parent, "parent", false)
	c.await(ctx, "parent")
	for _, child := range children {
		// By now the policies have been applied to the others.
		if child.role == "survivor" {
			c.insist(ctx, "dismissing the survivor", func(ctx context.Context) error {
				return dismissal.Send(ctx, c.Client, c.uid(child.role), true)
			}, durable.ErrEnded)
		}
		c.await(ctx, child.role)
	}
}

func checkFamily(c *checker) {
	c.expect(wrongOutcome, c.values(outcome), done, cancelled, cancelled)
	c.expectEnding(done, "parent")
	for _, child := range children {
		c.expectEnding(child.ending, child.role)
	}
}
