package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/account"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var (
	// order reserves at the second attempt, has a child pack, and ends with the value of its signal.
	order    = durable.Workflow[json.RawMessage, json.RawMessage]{Name: "Order", Queue: "orders"}
	pack     = durable.Workflow[string, string]{Name: "Pack", Queue: "warehouse"}
	charge   = durable.Workflow[string, string]{Name: "Charge", Queue: "orders"}
	count    = durable.Workflow[int, int]{Name: "Count", Queue: "warehouse"}
	price    = durable.Workflow[string, string]{Name: "Price", Queue: "orders"}
	decision = durable.Signal[json.RawMessage]{Name: "decision"}
)

// shop is a library user's application, with the console mounted under a prefix.
type shop struct {
	*rig.Rig
	handlers []durable.Handler
	backend  *api.Library
	worker   *rig.Node
	url      string
	// firstStep is what order calls the step that reserves. Change it only while no worker runs.
	firstStep string
	// bankIsUp lets charge and price succeed. Until then the one fails and the other panics, with its input as the message.
	bankIsUp atomic.Bool
}

func newShop(t *testing.T, r *rig.Rig) *shop {
	s := &shop{Rig: r, firstStep: "reserve"}
	s.handlers = []durable.Handler{
		order.Handle(s.order, decision), charge.Handle(s.charge), price.Handle(s.price),
		pack.Handle(func(_ durable.Context, item string) (string, error) { return item, nil }),
		account.Handler("orders"),
		count.Handle(func(ctx durable.Context, steps int) (int, error) {
			_, err := durable.Map(ctx, "each", make([]int, steps), 100, func(ctx durable.Context, _ int) (int, error) {
				return durable.Step(ctx, "add", func(context.Context) (int, error) { return 1, nil })
			})
			return steps, err
		}),
	}
	s.worker = s.work("v1")
	s.backend = api.NewLibrary(r.Client(), s.handlers)
	s.url = s.mount(console.Config{}, nil)
	return s
}

// mount serves another console of the shop, and returns its address. before, if set, sees each request first, and says whether it goes on.
func (s *shop) mount(config console.Config, before func(http.ResponseWriter, *http.Request) bool) string {
	config.Backend = cmp.Or[api.Backend](config.Backend, s.backend)
	page, err := console.New(config)
	require.NoError(s.T, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/ops/", func(w http.ResponseWriter, r *http.Request) {
		if before == nil || before(w, r) {
			http.StripPrefix("/ops", page).ServeHTTP(w, r)
		}
	})
	return serve(s.T, mux) + "/ops/"
}

// packed stores completed runs, and returns their uids as a list has them.
func (s *shop) packed(runs int) (uids []string) {
	for i := range runs {
		uids = slices.Insert(uids, 0, fmt.Sprintf("pack-%02d", i))
		rig.Result(s.Rig, rig.Start(s.Rig, pack, uids[0], "box"))
	}
	return uids
}

// declined stores a run that has failed.
func (s *shop) declined(uid string, options ...durable.Option) {
	rig.Start(s.Rig, charge, uid, "no funds", options...)
	s.Until(uid, durable.Failed)
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		_ = server.Config.Close() // A page may still be following a stream.
		server.Close()
	})
	return server.URL
}

func (s *shop) work(version string) *rig.Node {
	return s.Node(durable.Config{Workflows: s.handlers, Name: "worker-" + version, Version: version})
}

func (s *shop) runURL(uid string) string { return s.url + "#/run?uid=" + url.QueryEscape(uid) }

func (s *shop) order(ctx durable.Context, _ json.RawMessage) (json.RawMessage, error) {
	err := durable.Do(ctx, s.firstStep, func(ctx context.Context) error {
		if durable.StepAttempt(ctx) == 1 {
			return &durable.Error{Code: "BUSY", Message: "try again"}
		}
		return nil
	}, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond}))
	if err != nil {
		return nil, err
	}
	if _, err := pack.Call(ctx, ctx.UID()+"-box", "box"); err != nil {
		return nil, err
	}
	verdict, err := decision.Receive(ctx, time.Hour)
	if err != nil {
		return nil, err
	}
	return durable.Step(ctx, "ship", func(context.Context) (json.RawMessage, error) { return verdict, nil })
}

func (s *shop) charge(ctx durable.Context, message string) (string, error) {
	return durable.Step(ctx, "pay", func(context.Context) (string, error) {
		if !s.bankIsUp.Load() {
			return "", &durable.Error{Code: "DECLINED", Message: message}
		}
		return "paid", nil
	})
}

func (s *shop) price(_ durable.Context, message string) (string, error) {
	if !s.bankIsUp.Load() {
		panic(message)
	}
	return "priced", nil
}

// awaitDecision starts an order, and returns once it waits for its signal.
func (s *shop) awaitDecision(uid, input string) {
	rig.Start(s.Rig, order, uid, json.RawMessage(input))
	s.Eventually("the order waits for its signal", func() bool {
		run := s.Describe(uid)
		return run.Status == durable.Waiting && len(run.WaitingOn) == 1 && run.WaitingOn[0] == "signal:decision"
	})
}
