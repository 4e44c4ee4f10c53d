package api

import "context"

// Deleter is a Backend that erases runs.
type Deleter interface {
	// Delete deletes an ended run with all that it stored. It returns wire.ErrConflict if the run is open.
	Delete(ctx context.Context, req RunRequest) error
}

func (s *Server) delete(r *request) error {
	deleter, err := optional[Deleter](s.cfg.Backend, "delete a run")
	if err != nil {
		return err
	}
	return replyDone(r, func(ctx context.Context) error {
		err := deleter.Delete(ctx, RunRequest{Origin: r.origin, UID: r.uid()})
		if err == nil { // Nothing else is left to say who did it.
			s.cfg.Logger.InfoContext(ctx, "a run was deleted", "uid", r.uid(), "caller", r.caller.Name)
		}
		return err
	})
}

// Delete implements Deleter.
func (l *Library) Delete(ctx context.Context, req RunRequest) error {
	return l.client.Delete(ctx, req.UID)
}
