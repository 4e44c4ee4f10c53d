package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/durable"
)

var (
	// echoFlow publishes its input, and returns its first signal.
	echoFlow = durable.Workflow[string, string]{Name: "Echo"}
	shown    = durable.State[string]{Name: "shown"}
	reply    = durable.Signal[string]{Name: "reply"}
	// parrotFlow answers each question with itself.
	parrotFlow = durable.Workflow[int, int]{Name: "Parrot"}
	question   = durable.Update[string, string]{Name: "question"}
)

func echo(ctx durable.Context, text string) (string, error) {
	if err := shown.Set(ctx, text); err != nil {
		return "", err
	}
	return reply.Receive(ctx, durable.Forever)
}

func parrot(ctx durable.Context, _ int) (int, error) {
	for {
		call, err := question.Receive(ctx, durable.Forever)
		if err == nil {
			err = call.Reply(ctx, call.Request)
		}
		if err != nil {
			return 0, err
		}
	}
}

// newServer serves the API over a client, for one key.
func newServer(c *durable.Client) (server *httptest.Server, key string, err error) {
	key = rand.Text()
	handler, err := api.New(api.Config{
		Backend:    api.NewLibrary(c, handlers()),
		Logger:     slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Authorizer: api.Keys{{Caller: api.Caller{Name: "bench", Scopes: api.AllScopes()}, Secrets: func() string { return key }}},
	})
	if err != nil {
		return nil, "", err
	}
	return httptest.NewServer(handler), key, nil
}

// call is one thing done to a run, through the library and over HTTP.
type call struct {
	name          string
	library, http func() error
}

func errOf[T any](_ T, err error) error { return err }

// lifeOf lists the calls that take a run, its fork and a parrot from start to end.
func lifeOf(ctx context.Context, c *durable.Client, remote *client.Client, uid, text string) []call {
	same := func(got string, err error) error {
		if err == nil && got != text {
			return errors.New("a value came back changed")
		}
		return err
	}
	parrot := uid + "-parrot"
	ask := func(name string, remote *client.Client, options ...durable.Option) call {
		return call{name, func() error { return same(question.Call(ctx, c, parrot, text, options...)) }, func() error {
			answer, err := remote.Update(ctx, parrot, question.Name, text, "")
			return errors.Join(err, same(client.Reply[string](answer)))
		}}
	}
	return []call{
		ask("update or start", remote.OrStart(parrotFlow.Name, 0), parrotFlow.OrStart(0)),
		ask("update", remote),
		{"count", func() error { return errOf(c.Count(ctx, durable.Filter{}, durable.ByStatus)) }, func() error {
			return errOf(remote.Count(ctx, client.Filter{}, durable.ByStatus))
		}},
		{"terminate", func() error { return c.Terminate(ctx, parrot, "") }, func() error { return remote.Terminate(ctx, parrot, "") }},
		{"start", func() error { return errOf(echoFlow.Start(ctx, c, uid, text)) }, func() error { return errOf(remote.Start(ctx, echoFlow.Name, uid, text)) }},
		{"describe", func() error { return errOf(c.Describe(ctx, uid)) }, func() error { return errOf(remote.Describe(ctx, uid)) }},
		{"list", func() error { return errOf(c.List(ctx, durable.Filter{})) }, func() error { return errOf(remote.List(ctx, client.Filter{})) }},
		{"operations", func() error { return errOf(c.Operations(ctx)) }, func() error { return errOf(remote.Operations(ctx)) }},
		{"pause", func() error { return c.Pause(ctx, uid) }, func() error { return remote.Pause(ctx, uid) }},
		{"resume", func() error { return c.Resume(ctx, uid) }, func() error { return remote.Resume(ctx, uid) }},
		{"signal", func() error { return reply.Send(ctx, c, uid, text) }, func() error { return remote.Signal(ctx, uid, reply.Name, text, "") }},
		{"result", func() error { return same(echoFlow.Run(c, uid).Result(ctx)) }, func() error {
			run, err := remote.Wait(ctx, uid)
			return errors.Join(err, same(client.Result[string](run)))
		}},
		{"state", func() error {
			got, _, err := shown.Get(ctx, c, uid)
			return same(got, err)
		}, func() error {
			var got string
			err := remote.State(ctx, uid, shown.Name, &got)
			return same(got, err)
		}},
		{"fork", func() error { return errOf(c.Fork(ctx, uid, "", uid+"-fork")) }, func() error { return errOf(remote.Fork(ctx, uid, "", uid+"-fork")) }},
		{"cancel", func() error { return c.Cancel(ctx, uid+"-fork", "") }, func() error { return errOf(remote.Cancel(ctx, uid+"-fork", "")) }},
		{"delete", func() error { return c.Delete(ctx, uid) }, func() error { return remote.Delete(ctx, uid) }},
	}
}

// measureCalls reports each call's median time, and their sum.
func measureCalls(overHTTP bool, size int) func(context.Context, string) (figures, error) {
	return withOurs(func(ctx context.Context, o *ours) (figures, error) {
		server, key, err := newServer(o.worker)
		if err != nil {
			return nil, err
		}
		defer server.Close()
		remote, err := client.New(client.Config{URL: server.URL, Key: key})
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		for text.Len() < size {
			text.WriteString(rand.Text())
		}
		times := map[string][]float64{}
		for i := range 15 {
			for _, c := range lifeOf(ctx, o.worker, remote, "run-"+strconv.Itoa(i), text.String()) {
				do, began := c.library, time.Now()
				if overHTTP {
					do = c.http
				}
				if err := do(); err != nil {
					return nil, err
				}
				times[c.name] = append(times[c.name], milliseconds(time.Since(began)))
			}
		}
		result := figures{}
		for name, values := range times {
			result[name] = quantile(values, 0.5)
			result[""] += result[name]
		}
		return result, nil
	})
}

func callComparisons() (all []comparison) {
	for _, payload := range []struct {
		name string
		size int
	}{{"small", 100}, {"large", 1_000_000}} {
		all = append(all, comparison{name: "calls-" + payload.name, unit: "ms for one of each", lowerIsBetter: true, sides: []side{
			{"over HTTP", measureCalls(true, payload.size)}, {"in the library", measureCalls(false, payload.size)},
		}})
	}
	return all
}
