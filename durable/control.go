package durable

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Cancel stops a run and its children, from any process. The step in flight has its context
// cancelled, and the run's function gets [ErrCancelled], after which it can clean up under
// [Context.WithoutCancel]. Once Cancel has returned nil, the run can only end cancelled.
func (c *Client) Cancel(ctx context.Context, uid, reason string, options ...Option) error {
	return c.cancel(ctx, nil, uid, reason, options)
}

// CancelTx is Cancel inside the caller's transaction. The run can record nothing until that ends.
func (c *Client) CancelTx(ctx context.Context, tx pgx.Tx, uid, reason string, options ...Option) error {
	joined, err := c.join(tx)
	if err != nil {
		return err
	}
	return c.cancel(ctx, joined, uid, reason, options)
}

func (c *Client) cancel(ctx context.Context, tx store.Tx, uid, reason string, options []Option) error {
	s, err := gather(verbOperate, options)
	if err != nil {
		return err
	}
	return c.engine.Cancel(ctx, tx, uid, reason, s.By)
}

// Terminate ends an open run at once as cancelled, with [ErrTerminated], even if it is stalled or settled.
// Its function is not called, so nothing is cleaned up. Its children are cancelled.
func (c *Client) Terminate(ctx context.Context, uid, reason string, options ...Option) error {
	s, err := gather(verbOperate, options)
	if err != nil {
		return err
	}
	return c.engine.Terminate(ctx, uid, reason, s.By)
}

// Accept has a run go on despite the doubt that stalled it, in the way that the stall's message describes.
// It refuses with [ErrConflict] unless the stall is Acceptable.
func (c *Client) Accept(ctx context.Context, uid string, options ...Option) error {
	s, err := gather(verbOperate, options)
	if err != nil {
		return err
	}
	return c.engine.Accept(ctx, uid, s.By)
}

// Pause keeps a run from beginning another step until it is resumed or cancelled. Its signals are
// still accepted, and its timers and deadline still count.
func (c *Client) Pause(ctx context.Context, uid string) error {
	return c.engine.SetPaused(ctx, uid, true)
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, uid string) error {
	return c.engine.SetPaused(ctx, uid, false)
}

// Retry has a failed or stalled run go on from where it stopped, on any version. The operation
// whose error ended a failed run is done again, and all others replay, compensations included. It refuses
// to repeat an at-most-once step: only a fork does that. If a child's failure ended the run, retry
// the child first.
func (c *Client) Retry(ctx context.Context, uid string, options ...Option) error {
	s, err := gather(verbOperate, options)
	if err != nil {
		return err
	}
	return c.engine.Retry(ctx, uid, s.By)
}

// Fork starts a new run that replays what another recorded before its first step of a name, and does
// that step and all later ones anew, with new step keys. An empty step starts from the beginning, and
// an empty newUID gets a fresh one. The original is not affected.
func (c *Client) Fork(ctx context.Context, uid, step, newUID string, options ...Option) (*Run[json.RawMessage], error) {
	s, err := gather(verbOperate, options)
	if err != nil {
		return nil, err
	}
	started, err := c.engine.Fork(ctx, engine.Fork{UID: uid, Step: step, NewUID: newUID, By: s.By})
	return newRun[json.RawMessage](c, started, err)
}
