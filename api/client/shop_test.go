package client_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/account"
)

var (
	// order has a child pack, and ends with the value of its signal.
	order    = durable.Workflow[json.RawMessage, json.RawMessage]{Name: "Order"}
	pack     = durable.Workflow[string, string]{Name: "Pack"}
	charge   = durable.Workflow[string, string]{Name: "Charge"}
	broken   = durable.Workflow[string, string]{Name: "Broken"}
	decision = durable.Signal[json.RawMessage]{Name: "decision"}
)

// shop is an application in memory, for the client to call.
type shop struct {
	backend *api.Library
	// bankIsUp lets charge succeed. Until then it fails, with its input as the message.
	bankIsUp atomic.Bool
}

func newShop(t *testing.T) *shop {
	s := &shop{}
	handlers := []durable.Handler{
		order.Handle(func(ctx durable.Context, _ json.RawMessage) (json.RawMessage, error) {
			if _, err := pack.Call(ctx, ctx.UID()+"-box", "box"); err != nil {
				return nil, err
			}
			return decision.Receive(ctx, time.Hour)
		}, decision),
		pack.Handle(func(_ durable.Context, item string) (string, error) { return item, nil }),
		account.Handler(""),
		broken.Handle(func(_ durable.Context, message string) (string, error) { panic(message) }),
		charge.Handle(func(ctx durable.Context, message string) (string, error) {
			return durable.Step(ctx, "pay", func(context.Context) (string, error) {
				if !s.bankIsUp.Load() {
					return "", &durable.Error{Code: "DECLINED", Message: message}
				}
				return "paid", nil
			})
		}),
	}
	library, err := durable.NewInMemory(t.Context(), durable.Config{Workflows: handlers, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { library.Stop(context.Background()) })
	s.backend = api.NewLibrary(library, handlers)
	return s
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
