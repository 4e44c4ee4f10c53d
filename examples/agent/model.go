package main

import (
	"context"
	"strings"
	"time"
)

// This file is scripted, so that the example needs no API key. Put your model and tools here.

// Reply is the model's turn. With no Tool, it is the answer.
type Reply struct{ Text, Tool string }

func askModel(transcript []string, emit func(token string) error) (Reply, error) {
	var reply Reply
	switch last := transcript[len(transcript)-1]; last {
	case transcript[0]:
		reply = Reply{"Let me see what fills the disk.", "measure disk"}
	case "40 GB of old logs":
		reply = Reply{"Old logs take 40 GB, so I would delete them.", "delete logs"}
	case "deleted":
		reply = Reply{Text: "I freed 40 GB."}
	default:
		reply = Reply{Text: "I left the logs alone."}
	}
	for token := range strings.SplitAfterSeq(reply.Text, " ") {
		time.Sleep(40 * time.Millisecond)
		if err := emit(token); err != nil {
			return Reply{}, err
		}
	}
	return reply, nil
}

// Tool is something that the model may ask for.
type Tool struct {
	Destructive bool
	Run         func(context.Context) (string, error)
}

var tools = map[string]Tool{
	"measure disk": {Run: func(context.Context) (string, error) { return "40 GB of old logs", nil }},
	"delete logs":  {Destructive: true, Run: func(context.Context) (string, error) { return "deleted", nil }},
}
