package messages

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/notices"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Call sends an update and waits for its answer, which it decodes into out, or its refusal.
func (s *Sending) Call(ctx context.Context, r *transition.Runner, dialogues *Dialogues, out any) error {
	// listening is set if it began before the update was stored, so that there is nothing to look for until a notice comes.
	var listening notices.Subscription
	if was := dialogues.take(s.UID); was != nil {
		s.holder = was.ID
		topics := s.notices()
		sub := r.Notices.Subscribe(topics...)
		defer r.Notices.Unsubscribe(sub, topics...)
		if sent, err := s.sendUnlocked(ctx, r, was); err != nil {
			return err
		} else if sent {
			listening = sub
		}
	}
	if listening == nil {
		if err := s.Send(ctx, r, nil); err != nil {
			return err
		}
	}
	// The wait may be long, and needs none of the request.
	s.Value, s.Start, s.text, s.message = nil, nil, "", store.Message{Key: s.message.Key, Token: s.message.Token}
	if s.Stored != nil {
		s.Stored()
	}
	if listening != nil {
		if _, err := r.AwaitNotice(ctx, listening); err != nil {
			return err
		}
	}
	var answer store.Payload
	for answer == "" {
		err := r.Watch(ctx, func(*store.Outcome) (done bool, err error) {
			holder := s.holder
			answer, err = s.look(ctx, r, dialogues)
			return answer != "" || s.holder != holder, err
		}, s.notices()...)
		if err != nil {
			return err
		}
	}
	return openReply(r, answer, out)
}

// notices are those after which there may be an answer.
func (s *Sending) notices() []store.Notice {
	return []store.Notice{store.ReplyNotice(s.UID, s.message.Token), {Kind: store.RunEnded, ID: s.holder}}
}

func openReply(r *transition.Runner, answer store.Payload, out any) error {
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
func (s *Sending) look(ctx context.Context, r *transition.Runner, dialogues *Dialogues) (store.Payload, error) {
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
			if run != nil {
				dialogues.keep(run.Row)
			}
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
