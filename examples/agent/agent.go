package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// Agent works on a request until its model has an answer.
var Agent = durable.Workflow[string, string]{Name: "Agent", Queue: "agents"}

// Events is what a client shows while the agent works.
var Events = durable.Stream[Event]{Name: "events"}

// Event has one of its fields set.
type Event struct {
	// Turn is set when the model begins to speak. A turn that begins again replaces its earlier tokens.
	Turn  int    `json:",omitzero"`
	Token string `json:",omitzero"`
	// Question asks a person to send its Approval.
	Question *Question `json:",omitzero"`
}

// Question is a tool call that waits for a person.
type Question struct {
	Turn int
	Tool string
}

// Approval is the answer to one turn's question. Having a name of its own, and counting only once,
// it can't approve a later call by a double click.
func Approval(turn int) durable.Signal[bool] {
	return durable.Signal[bool]{Name: fmt.Sprint("approval ", turn), Once: true}
}

const maxTurns = 20

func agent(ctx durable.Context, request string) (string, error) {
	transcript := []string{request}
	for turn := 1; turn <= maxTurns; turn++ {
		// A recorded turn is never paid for again, however often the worker restarts.
		reply, err := durable.Step(ctx, "think", func(ctx context.Context) (Reply, error) {
			if err := Events.AppendInStep(ctx, Event{Turn: turn}); err != nil {
				return Reply{}, err
			}
			return askModel(transcript, func(token string) error { return Events.AppendInStep(ctx, Event{Token: token}) })
		}, durable.Timeout(time.Minute), durable.Retry(durable.RetryPolicy{Attempts: 5}))
		if err != nil || reply.Tool == "" {
			return reply.Text, err
		}
		observation, err := useTool(ctx, Question{turn, reply.Tool})
		if err != nil {
			return "", err
		}
		transcript = append(transcript, reply.Text, observation)
	}
	return "", fmt.Errorf("no answer after %d turns", maxTurns)
}

// useTool returns what the model is told of its call.
func useTool(ctx durable.Context, call Question) (string, error) {
	tool, known := tools[call.Tool]
	switch {
	case !known:
		return "no such tool", nil
	case !tool.Destructive:
		return durable.Step(ctx, call.Tool, tool.Run)
	}
	if err := Events.Append(ctx, Event{Question: &call}); err != nil {
		return "", err
	}
	// For up to three days the run is a row in the database, and no process need be running.
	approved, err := Approval(call.Turn).Receive(ctx, 72*time.Hour)
	if err != nil && !errors.Is(err, durable.ErrTimeout) {
		return "", err
	}
	if !approved {
		return "not approved", nil
	}
	return durable.Step(ctx, call.Tool, tool.Run, durable.AtMostOnce())
}
