package api

import (
	"context"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
)

func (s *Server) start(r *request) error {
	b := r.body()
	req := StartRequest{
		Origin:    r.origin,
		Workflow:  b.text("workflow", params.RequireName),
		UID:       b.uid("task_uid"),
		Queue:     b.text("queue", params.CheckName),
		Arguments: b.payload("arguments", "{}"),
		Again:     b.flag("again"),
	}
	b.labels(req.Origin)
	err := b.done()
	if err == nil && req.Again {
		err = s.needRestarter("again")
	}
	if err != nil {
		return err
	}
	return replyRun(r, func(ctx context.Context) (_ wire.Run, err error) {
		if req.UID, err = s.storedUID(ctx, req.UID); err != nil {
			return wire.Run{}, err
		}
		return s.cfg.Backend.Start(ctx, req)
	})
}

// needRestarter refuses a field that the backend would ignore.
func (s *Server) needRestarter(field string) error {
	if _, ok := supports[Restarter](s.cfg.Backend); !ok {
		return wire.ErrUnsupported.Withf("%s: on this server a uid has one run, which only a plain start creates", field)
	}
	return nil
}

func (s *Server) cancel(r *request) error {
	req, err := r.cancelRequest()
	if err != nil {
		return err
	}
	return reply(r, func(ctx context.Context) (wire.Ack, error) {
		ack, err := s.cfg.Backend.Cancel(ctx, req)
		ack.OK = true
		return ack, err
	})
}

func (s *Server) terminate(r *request) error {
	terminator, err := optional[Terminator](s.cfg.Backend, "terminate a run")
	if err != nil {
		return err
	}
	req, err := r.cancelRequest()
	if err != nil {
		return err
	}
	return replyDone(r, func(ctx context.Context) error { return terminator.Terminate(ctx, req) })
}

func (r *request) cancelRequest() (CancelRequest, error) {
	b := r.body()
	b.expect("reason")
	req := CancelRequest{Origin: r.origin, UID: r.uid(), Reason: b.text("reason", params.CheckReason)}
	return req, b.done()
}

func (s *Server) repair(command func(Repairer, context.Context, RunRequest) error) func(*request) error {
	return func(r *request) error {
		repairer, err := optional[Repairer](s.cfg.Backend, "pause or resume a run")
		if err != nil {
			return err
		}
		return replyRepair(r, r.body(), func(ctx context.Context, req RunRequest) error { return command(repairer, ctx, req) })
	}
}

func (s *Server) retry(r *request) error {
	b := r.body()
	redo := b.list("redo")
	repairer, err := optional[Repairer](s.cfg.Backend, "retry a run")
	if err == nil && redo != nil {
		_, err = optional[Redoer](s.cfg.Backend, "be told what to redo")
	}
	if err != nil {
		return err
	}
	return replyRepair(r, b, func(ctx context.Context, req RunRequest) error {
		req.Redo = redo
		return repairer.Retry(ctx, req)
	})
}

func (s *Server) accept(r *request) error {
	accepter, err := optional[Accepter](s.cfg.Backend, "accept a run's stall")
	if err != nil {
		return err
	}
	return replyRepair(r, r.body(), accepter.Accept)
}

func replyRepair(r *request, b *body, do func(context.Context, RunRequest) error) error {
	req := RunRequest{Origin: r.origin, UID: r.uid(), Reason: b.text("reason", params.CheckReason)}
	if err := b.done(); err != nil {
		return err
	}
	return replyDone(r, func(ctx context.Context) error { return do(ctx, req) })
}

func (s *Server) fork(r *request) error {
	repairer, err := optional[Repairer](s.cfg.Backend, "fork a run")
	if err != nil {
		return err
	}
	b := r.body()
	b.expect("step")
	req := ForkRequest{
		Origin: r.origin, UID: r.uid(), NewUID: b.uid("task_uid"), Step: b.text("step", params.CheckName), Reason: b.text("reason", params.CheckReason),
	}
	if err := b.done(); err != nil {
		return err
	}
	return replyRun(r, func(ctx context.Context) (_ wire.Run, err error) {
		if req.NewUID, err = s.storedUID(ctx, req.NewUID); err != nil {
			return wire.Run{}, err
		}
		return repairer.Fork(ctx, req)
	})
}

func replyDone(r *request, do func(context.Context) error) error {
	return reply(r, func(ctx context.Context) (wire.Ack, error) { return wire.Ack{OK: true}, do(ctx) })
}

// replyRun answers with a whole run, in which no key is left out for being empty.
func replyRun(r *request, find func(context.Context) (wire.Run, error)) error {
	return reply(r, func(ctx context.Context) (wire.Run, error) {
		run, err := find(ctx)
		run.Arguments, run.Result = orJSON(run.Arguments, "null"), orJSON(run.Result, "null")
		run.Steps, run.WaitingOn, run.Signals = orEmpty(run.Steps), orEmpty(run.WaitingOn), orEmpty(run.Signals)
		return run, err
	})
}
