package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

// bankVariable makes the test binary a library user's service, whose steps call this URL.
const bankVariable = "E2E_BANK_URL"

func checkout(bank string) durable.Handler {
	type order struct{ AtMostOnce bool }
	return durable.Workflow[order, string]{Name: "Checkout"}.Handle(func(ctx durable.Context, o order) (string, error) {
		for _, step := range []string{"reserve", "charge", "ship"} {
			var options []durable.Option
			if o.AtMostOnce {
				options = append(options, durable.AtMostOnce())
			}
			err := durable.Do(ctx, step, func(context.Context) error {
				resp, err := http.Post(bank+"/"+step, "", nil)
				if err != nil {
					return err
				}
				return resp.Body.Close()
			}, options...)
			if err != nil {
				return "", err
			}
		}
		return "shipped", nil
	})
}

// runShop serves the API over its own workflow until it is killed.
func runShop(bank string) error {
	ctx, workflows := context.Background(), []durable.Handler{checkout(bank)}
	pool, err := pgxpool.New(ctx, os.Getenv("DATALAYER_DURABLE_DATABASE_URL"))
	if err != nil {
		return err
	}
	client, err := durable.New(ctx, pool, durable.Config{
		Schema: os.Getenv("DATALAYER_DURABLE_SCHEMA"), Workflows: workflows, Heartbeat: 500 * time.Millisecond, DeadAfter: 3 * time.Second,
	})
	if err != nil {
		return err
	}
	handler, err := api.New(api.Config{Backend: api.NewLibrary(client, workflows), Authorizer: api.Keys{{
		Caller: api.Caller{Name: "shop", Scopes: api.AllScopes()}, Secrets: func() string { return gatewayKey },
	}}})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	slog.New(slog.NewTextHandler(os.Stderr, nil)).Info("serving the API", "address", listener.Addr(), "bank", bank)
	return http.Serve(listener, handler)
}

func TestAfterSIGKILLInAStepNoFinishedStepRunsAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		atMostOnce bool
		calls      []string
		ending     wire.Status
	}{
		"an ordinary step is repeated": {false, []string{"/reserve", "/charge", "/charge", "/ship"}, wire.Completed},
		"an at-most-once step is not":  {true, []string{"/reserve", "/charge"}, wire.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var mu sync.Mutex
			var calls []string
			charging := make(chan struct{})
			bank := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				mu.Lock()
				firstCharge := r.URL.Path == "/charge" && !slices.Contains(calls, r.URL.Path)
				calls = append(calls, r.URL.Path)
				mu.Unlock()
				if firstCharge {
					close(charging)
					<-r.Context().Done()
				}
			}))
			t.Cleanup(bank.Close)
			self, err := os.Executable()
			require.NoError(t, err)
			e := onPostgres(t).with(env{bankVariable: bank.URL})
			shop := func() server { return listening(launchProgram(t, self, e)).as(api.KeyHeader, gatewayKey) }

			first := shop()
			first.start(fmt.Sprintf(`{"workflow": "Checkout", "task_uid": "order-1", "arguments": {"AtMostOnce": %t}}`, c.atMostOnce))
			select {
			case <-charging:
			case <-time.After(patience):
				require.FailNow(t, "the run never reached its second step")
			}
			first.kill()

			run := shop().await("order-1", c.ending)
			if c.atMostOnce {
				assert.Equal(t, []string{"MAY_HAVE_RUN", "charge"}, []string{run.Error.Code, run.Error.Step})
			}
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, c.calls, calls)
		})
	}
}
