package conformance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// tenants gives "run's/sender's", and fails unless a step sees what the function does.
func tenants(ctx durable.Context) (string, error) {
	own, _ := tenant.Of(ctx)
	sender, _ := tenant.OfSender(ctx)
	inFunction := own + "/" + sender
	inStep, err := durable.Step(ctx, "look", func(ctx context.Context) (string, error) {
		own, _ := tenant.From(ctx)
		sender, _ := tenant.FromSender(ctx)
		return own + "/" + sender, nil
	})
	if inStep != inFunction {
		return "", cmp.Or(err, fmt.Errorf("the step saw %s, and the function %s", inStep, inFunction))
	}
	return inStep, err
}

func TestASendersValuesReachItsBranchAndNeverReplaceTheRuns(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		last := durable.Signal[int]{Name: "last"}
		workflows := []durable.Handler{whoseLeaf.Handle(stepTenant), whose.Handle(func(ctx durable.Context, _ int) (string, error) {
			var seen []string
			var errs []error
			note := func(text string, err error) { seen, errs = append(seen, text), append(errs, err) }
			older := durable.Go(ctx, "older", func(ctx durable.Context) (string, error) {
				_, _ = last.Receive(ctx, durable.Forever)
				return tenants(ctx)
			})
			note(tenants(ctx))
			_, _ = receivePing(ctx, 0)
			_ = durable.Sleep(ctx, time.Millisecond)
			note(tenants(ctx))
			note(durable.Go(ctx, "younger", tenants).Wait(ctx))
			note(whoseLeaf.Call(ctx, "", 0))
			_, _ = receivePing(ctx, 0)
			note(tenants(ctx))
			_, _ = receivePing(ctx, 0)
			note(older.Wait(ctx))
			note(tenants(ctx))
			_, _ = ping.Receive(ctx, 0)
			note(durable.Step(ctx, "end", give("timed out:")))
			note(tenants(ctx))
			return strings.Join(seen, " "), errors.Join(errs...)
		})}
		run := startAs(r, r.Client(), "acme", "run")
		require.NoError(t, ping.Send(tenant.With(r.Ctx, "first"), r.Client(), "run", 1))
		send(r, "run", 2)
		require.NoError(t, ping.Send(tenant.With(r.Ctx, "third"), r.Client(), "run", 3))
		first := r.Worker(workflows...)
		r.Eventually("only the last signal is missing", func() bool { return fmt.Sprint(r.Describe("run").WaitingOn) == "[signal:last]" })
		first.Crash()
		r.Node(handlers(workflows...), rig.NoCache)
		require.NoError(t, last.Send(tenant.With(r.Ctx, "last"), r.Client(), "run", 0))

		const want = "acme/ acme/first acme/first acme acme/ acme/last acme/third timed out: acme/"
		assert.Equal(t, want, rig.Result(r, run))
		_, err := r.Client().Fork(r.Ctx, "run", "end", "fork")
		require.NoError(t, err)
		assert.Equal(t, want, rig.Result(r, whose.Run(r.Client(), "fork")))
	})
}

func TestAnUnreadSignalKeepsItsSendersValuesIntoTheNextRound(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		codec, err := durable.NewAESCodec(bytes.Repeat([]byte{1}, 32))
		require.NoError(t, err)
		client := r.Node(durable.Config{Codec: codec}).Client
		run := startAs(r, client, "acme", "run")
		for _, name := range []string{"first-secret", "second-secret"} {
			require.NoError(t, ping.Send(tenant.With(r.Ctx, name), client, "run", 0))
		}
		assert.ErrorIs(t, ping.Send(tenant.With(r.Ctx, strings.Repeat("x", 9<<10)), client, "run", 0), durable.ErrTooLarge)
		r.Node(durable.Config{Codec: codec, Workflows: []durable.Handler{whose.Handle(func(ctx durable.Context, round int) (string, error) {
			if _, inherited := tenant.OfSender(ctx); inherited {
				return "a round began with a sender", nil
			}
			if _, err := receivePing(ctx, 0); err != nil || round == 0 {
				return "", cmp.Or(err, whose.ContinueAsNew(1))
			}
			return tenants(ctx)
		})}})
		assert.Equal(t, "acme/second-secret", rig.Result(r, run))
		history, err := client.Export(r.Ctx, "run")
		require.NoError(t, err)
		assert.JSONEq(t, `{"tenant": "second-secret"}`, string(history.Messages[0].Carried))
		if r.Pool != nil {
			assert.Equal(t, 1, count(r, "durable.message WHERE carried <> ''"))
			assert.Zero(t, count(r, "durable.message WHERE carried LIKE '%-secret%'"))
		}
	})
}

func TestAnUpdateThatStartsARunCarriesItsSendersValuesPastBothInterceptors(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		ask := durable.Update[int, string]{Name: "ask"}
		var calls rig.Tally
		worker := r.Node(intercepted(durable.Interceptor{
			Send: func(ctx context.Context, call durable.SendCall, next proceed) error {
				if calls.Add(fmt.Sprint(call.Name, " ", call.Update)); call.Value == -1 {
					return errDeclined
				}
				return next(tenant.With(ctx, call.By))
			},
			Start: func(ctx context.Context, call durable.StartCall, next proceed) error {
				if call.UID == "forbidden" {
					return errDeclined
				}
				return next(ctx)
			},
		}, whose.Handle(func(ctx durable.Context, _ int) (string, error) {
			for {
				call, err := ask.Receive(ctx, durable.Forever)
				if err != nil {
					return "", err
				}
				seen, err := tenants(ctx)
				if err := errors.Join(err, call.Reply(ctx, seen)); err != nil {
					return "", err
				}
			}
		})), rig.NoCache)
		call := func(uid, by string, request int) (string, error) {
			return ask.Call(r.Ctx, worker.Client, uid, request, durable.By(by), whose.OrStart(0))
		}

		for _, by := range []string{"acme", "other"} {
			reply, err := call("run", by, 0)
			require.NoError(t, err)
			assert.Equal(t, "acme/"+by, reply)
		}
		_, err := call("refused", "acme", -1)
		assert.ErrorIs(t, err, errDeclined)
		_, err = call("forbidden", "acme", 0)
		assert.ErrorIs(t, err, errDeclined)
		assert.ErrorIs(t, ping.Send(r.Ctx, worker.Client, "run", -1), errDeclined)
		assert.Len(t, list(r, durable.Filter{}), 1)
		assert.Equal(t, map[string]int{"ask true": 4, "ping false": 1}, calls.All())
	})
}
