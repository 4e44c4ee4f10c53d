package messages

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// AwaitReply waits for the answer to an update that has been sent, and decodes it into out or returns the refusal.
func (s *Sending) AwaitReply(ctx context.Context, r *transition.Runner, out any) error {
	// The wait may be long, and needs none of the request.
	s.Value, s.Start, s.text, s.message = nil, nil, "", store.Message{Key: s.message.Key, Token: s.message.Token}
	if s.Stored != nil {
		s.Stored()
	}
	var answer store.Payload
	for answer == "" {
		err := r.Watch(ctx, func(*store.Outcome) (done bool, err error) {
			holder := s.holder
			answer, err = s.look(ctx, r)
			return answer != "" || s.holder != holder, err
		}, store.ReplyNotice(s.UID, s.message.Token), store.Notice{Kind: store.RunEnded, ID: s.holder})
		if err != nil {
			return err
		}
	}
	var reply store.Reply
	if err := r.Coder.Decode(answer, &reply); err != nil {
		return err
	}
	switch {
	case reply.Refusal != nil:
		return Refusal{reply.Refusal}
	case reply.Failure != nil:
		return reply.Failure
	}
	return payload.Unmarshal(reply.Value, out)
}

// look returns the answer if there is one, or why there will be none. It notes if the request has been passed on.
func (s *Sending) look(ctx context.Context, r *transition.Runner) (store.Payload, error) {
	// A read finds the answer before the run, so a run that it finds over may have answered in between.
	for wasOver := false; ; wasOver = true {
		receipt, holder := s.receipt(), store.Lookup{Ref: holderRef(s.UID, s.holder)}
		receipt.WithReply = true
		err := r.ReadThrough(ctx, nil, func(b *store.Batch) { b.Receipts, b.Lookups = append(b.Receipts, &receipt), append(b.Lookups, &holder) })
		if err != nil {
			return "", err
		}
		switch run := holder.Run; {
		case receipt.Reply != "":
			return receipt.Reply, nil
		case receipt.Run != s.holder && receipt.Run != store.ID{}:
			s.holder = receipt.Run
			return "", nil
		case run == nil || receipt.Run == store.ID{}:
			return "", durabletype.ErrNotFound.Withf("the run that had the update has been deleted")
		case run.Status == store.Stalled:
			return "", r.StallError(ctx, run)
		case !run.Status.Ended() || run.MayRestart:
			return "", nil
		case wasOver:
			return "", unanswered(r, run)
		}
	}
}

func unanswered(r *transition.Runner, run *store.Run) *durabletype.Error {
	if cause := r.Coder.Failure(run.Failure); cause != nil {
		return durabletype.ErrEnded.Withf("the run has ended without answering: %v", cause)
	}
	return durabletype.ErrEnded.Withf("the run has completed without answering")
}

// Refusal is both the error that a workflow refused an update with, and ErrRefused.
type Refusal struct{ Cause error }

func (e Refusal) Error() string   { return e.Cause.Error() }
func (e Refusal) Unwrap() []error { return []error{e.Cause, durabletype.ErrRefused} }
