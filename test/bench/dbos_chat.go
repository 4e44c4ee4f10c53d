package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

// DBOS has no updates. A message is sent, and its reply comes back as an event, or in a stream.

const repliesStream = "replies"

func dbosChat(ctx dbos.Context, j job, answer func(turn int, reply order) error) (job, error) {
	for range j.Size {
		m, err := dbos.Recv[message](ctx, chatTurn.Name, waiterTimeout)
		if err != nil {
			return job{}, err
		}
		reply, err := dbos.RunAsStep(ctx, func(context.Context) (order, error) { return m.reply(), nil })
		if err == nil {
			err = answer(m.Turn, reply)
		}
		if err != nil {
			return job{}, err
		}
	}
	return j, nil
}

func dbosEventChat(ctx dbos.Context, j job) (job, error) {
	return dbosChat(ctx, j, func(turn int, reply order) error { return dbos.SetEvent(ctx, strconv.Itoa(turn), reply) })
}

func dbosStreamChat(ctx dbos.Context, j job) (job, error) {
	result, err := dbosChat(ctx, j, func(_ int, reply order) error { return dbos.WriteStream(ctx, repliesStream, reply) })
	return result, errors.Join(err, dbos.CloseStream(ctx, repliesStream))
}

// sending is the turn that sends a message, and then waits with receive.
func (s dbosService) sending(uid string, receive turn) turn {
	return func(m message) (order, error) {
		if err := dbos.Send(s.ctx, uid, m, chatTurn.Name); err != nil {
			return order{}, err
		}
		return receive(m)
	}
}

func (s dbosService) chat(_ context.Context, j job, talk func(turn) error) (job, error) {
	return dbosRunWhile(s, dbosEventChat, j.ID, j, func() error {
		return talk(s.sending(j.ID, func(m message) (order, error) {
			return dbos.GetEvent[order](s.ctx, j.ID, strconv.Itoa(m.Turn), waiterTimeout)
		}))
	})
}

// dbosStreamedReplies is dbosService with the other kind of chat.
type dbosStreamedReplies struct{ dbosService }

func openDBOSStreamedReplies(ctx context.Context, database string) (service, error) {
	p, err := launchPeer(ctx, database, 0)
	return dbosStreamedReplies{dbosService{p}}, err
}

func (s dbosStreamedReplies) chat(_ context.Context, j job, talk func(turn) error) (job, error) {
	return dbosRunWhile(s.dbosService, dbosStreamChat, j.ID, j, func() error {
		replies, err := dbos.ReadStreamAsync[order](s.ctx, j.ID, repliesStream)
		if err != nil {
			return err
		}
		if err := talk(s.sending(j.ID, func(message) (order, error) { r := <-replies; return r.Value, r.Err })); err != nil {
			return err
		}
		return (<-replies).Err // The stream's end.
	})
}
