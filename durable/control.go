package durable

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/retention"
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
	s, err := gather(option.Stop, options)
	if err != nil {
		return err
	}
	return c.engine.Cancel(ctx, tx, engine.Call{UID: uid, By: s.By, Reason: reason})
}

// Terminate ends an open run at once as cancelled, with [ErrTerminated], even if it is stalled or settled.
// Its function is not called, so nothing is cleaned up. Its children are cancelled.
func (c *Client) Terminate(ctx context.Context, uid, reason string, options ...Option) error {
	s, err := gather(option.Stop, options)
	if err != nil {
		return err
	}
	return c.engine.Terminate(ctx, engine.Call{UID: uid, By: s.By, Reason: reason})
}

// Delete deletes an ended run with all that it stored, which frees its uid. It refuses an open one with [ErrConflict].
// Its children, its forks and the earlier runs of its uid stay, and so does its parent's copy of its result.
func (c *Client) Delete(ctx context.Context, uid string) error {
	return retention.Delete(ctx, c.engine.Runner, engine.Call{UID: uid}.Ref())
}

// Accept has a run go on despite the doubt that stalled it, in the way that the stall's message describes.
// It refuses with [ErrConflict] unless the stall is Acceptable.
func (c *Client) Accept(ctx context.Context, uid string, options ...Option) error {
	return repair(ctx, c.engine.Accept, uid, options)
}

// Pause keeps a run from beginning another step until it is resumed or cancelled. Its signals are
// still accepted, and its timers and deadline still count.
func (c *Client) Pause(ctx context.Context, uid string, options ...Option) error {
	return repair(ctx, c.engine.Pause, uid, options)
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, uid string, options ...Option) error {
	return repair(ctx, c.engine.Resume, uid, options)
}

func repair(ctx context.Context, do func(context.Context, engine.Call) error, uid string, options []Option) error {
	s, err := gather(option.Repair, options)
	if err != nil {
		return err
	}
	return do(ctx, s.Call(uid))
}

// Retry has a failed or stalled run go on from where it stopped, on any version. The operations whose errors a failed
// run returned, wrapped or joined are done again. Other steps replay, compensations included.
//
// It refuses with [ErrConflict] to repeat an at-most-once step, which only a fork does, and to read the failure of a
// child again: retry the child first. It also refuses if it can't tell which failures ended the run, and [Redo] then names them.
func (c *Client) Retry(ctx context.Context, uid string, options ...Option) error {
	s, err := gather(option.Retry, options)
	if err != nil {
		return err
	}
	return c.engine.Retry(ctx, s.Call(uid), s.Redo)
}

// Fork starts a new run that replays what another had begun before its first step of a name, and does
// that step and all later ones anew, with new step keys. An empty step starts from the beginning, and
// an empty newUID gets a fresh one. The original is not affected. It refuses with [ErrConflict] while
// a child that was started before the step is still open.
func (c *Client) Fork(ctx context.Context, uid, step, newUID string, options ...Option) (*Run[json.RawMessage], error) {
	s, err := gather(option.Repair, options)
	if err != nil {
		return nil, err
	}
	started, err := c.engine.Fork(ctx, engine.Fork{Call: s.Call(uid), Step: step, NewUID: newUID})
	return newRun[json.RawMessage](c, started, err)
}
