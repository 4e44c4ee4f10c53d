package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// Chat is one user's conversation. It starts with their first message, and ends after a week of silence.
var Chat = durable.Workflow[Conversation, struct{}]{Name: "Chat", Queue: "chats"}

// Say is answered with the message's turn as soon as that begins, so that the caller can follow its Reply.
var Say = durable.Update[string, int]{Name: "say"}

// ErrEmpty refuses a message with nothing in it.
var ErrEmpty = &durable.Error{Code: "EMPTY", Message: "the message is empty"}

// Reply is the stream of one turn. Having one for each, a reader needs no offset.
func Reply(turn int) durable.Stream[Piece] {
	return durable.Stream[Piece]{Name: fmt.Sprint("reply ", turn)}
}

// Piece has one of its fields set.
type Piece struct {
	// Begin comes before each attempt's tokens, which replace any earlier ones.
	Begin bool   `json:",omitzero"`
	Token string `json:",omitzero"`
	// Done or Failed is the last piece.
	Done   bool `json:",omitzero"`
	Failed bool `json:",omitzero"`
}

// Conversation is all that one round of the run hands to the next.
type Conversation struct {
	Turns int
	// Recent is what the model is reminded of.
	Recent []Exchange
}

// Exchange is a message and its reply.
type Exchange struct{ Message, Reply string }

const (
	silence    = 7 * 24 * time.Hour
	remembered = 10
)

// chat takes messages in order, so two from the same user never get replies at once.
func chat(ctx durable.Context, c Conversation) (struct{}, error) {
	for ctx.HistoryLength() < 100 {
		call, err := Say.Receive(ctx, silence)
		switch {
		case errors.Is(err, durable.ErrTimeout):
			return struct{}{}, nil // A message that comes just now is not lost.
		case err != nil:
		case strings.TrimSpace(call.Request) == "":
			err = call.Refuse(ctx, ErrEmpty)
		default:
			c, err = takeTurn(ctx, c, call)
		}
		if err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, Chat.ContinueAsNew(c)
}

func takeTurn(ctx durable.Context, c Conversation, call durable.Call[string, int]) (Conversation, error) {
	c.Turns++
	if err := call.Reply(ctx, c.Turns); err != nil {
		return c, err
	}
	stream := Reply(c.Turns)
	text, err := durable.Step(ctx, "reply", func(ctx context.Context) (string, error) {
		if err := stream.AppendInStep(ctx, Piece{Begin: true}); err != nil {
			return "", err
		}
		return askModel(c.Recent, call.Request, func(token string) error { return stream.AppendInStep(ctx, Piece{Token: token}) })
	}, durable.Timeout(time.Minute), durable.Retry(durable.RetryPolicy{Attempts: 3}))
	if err != nil {
		// One lost reply doesn't end the conversation. A cancel does, at the next receive.
		return c, stream.Append(ctx, Piece{Failed: true})
	}
	c.Recent = append(c.Recent, Exchange{call.Request, text})
	c.Recent = c.Recent[max(0, len(c.Recent)-remembered):]
	return c, stream.Append(ctx, Piece{Done: true})
}
