package main

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable"
)

var errNoReply = errors.New("no reply came")

// ask is what a web server would do with a message: it needs a client, and no worker. A repeat
// with the same id, in that conversation, shows the same reply. So a browser that lost its connection asks again.
func ask(ctx context.Context, client *durable.Client, user, id, message string, show func(Piece)) error {
	uid := "chat-" + user
	turn, err := Say.Call(ctx, client, uid, message, Chat.OrStart(Conversation{}), durable.IdempotencyKey(id))
	if err != nil {
		return err
	}
	for item, err := range Reply(turn).Follow(ctx, client, uid, 0) {
		switch {
		case err != nil || item.Value.Done:
			return err
		case item.Value.Failed:
			return errNoReply
		}
		show(item.Value)
	}
	return errNoReply
}
