package library

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/durable"
)

const noticePrefix = "stall-notice:"

var (
	// stallNotice shows one stall in a run's task, and stays open as the reminder to take it away again.
	stallNotice = durable.Workflow[subject, struct{}]{Name: "StallNotice", AlwaysRuns: true}
	stallOver   = durable.Signal[struct{}]{Name: "stall_over", Once: true}

	untilDone = durable.Retry(durable.RetryPolicy{Delay: 500 * time.Millisecond, MaxDelay: 30 * time.Second})
)

// subject is the catalog run that a StallNotice or a CleanUp is for.
type subject struct {
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
}

func (h *Host) noticeStall(ctx durable.Context, of subject) (struct{}, error) {
	ctx = ctx.WithoutCancel()
	// Both steps publish how the run stands when they write, so notices of one run can overlap in any order.
	project := func(ctx context.Context) error {
		entry, client := h.entry(of.Workflow), durable.StepClient(ctx)
		if entry == nil || entry.Halts == nil {
			return nil
		}
		run, err := runOf(ctx, client, of.UID)
		if err == nil {
			err = entry.Halts.ProjectStall(ctx, run, func() (*durable.Error, error) { return stallCause(ctx, client, of.UID) })
		}
		return unlessOver(err)
	}
	if err := durable.Do(ctx, "show_stall", project, untilDone); err != nil {
		return struct{}{}, err
	}
	if _, err := stallOver.Receive(ctx, durable.Forever); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, durable.Do(ctx, "remove_stall", project, untilDone)
}

func stallCause(ctx context.Context, client *durable.Client, uid string) (*durable.Error, error) {
	run, err := summaryOf(ctx, client, uid)
	if err != nil || run.Stalled == nil {
		return nil, err
	}
	return run.Stalled.Cause, nil
}

// runOf reads a run from outside. It has no arguments if they are under a key that this process lacks.
func runOf(ctx context.Context, client *durable.Client, uid string) (catalog.Run, error) {
	summary, err := summaryOf(ctx, client, uid)
	if err != nil {
		return catalog.Run{}, err
	}
	run := catalog.Run{UID: uid, Workflow: summary.Workflow, StartedBy: summary.StartedBy, StartedAt: summary.CreatedAt.UTC(), Labels: summary.Labels}
	described, err := client.Describe(ctx, uid)
	if err == nil {
		run.Arguments = stateOf(described.Input).Run.Arguments
	} else if !errors.Is(err, durable.ErrBadValue) {
		return run, err
	}
	return run, nil
}
