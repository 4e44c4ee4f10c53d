package e2e

import (
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/account"
)

func TestARunIsUpdatedAndStartedAgainFromTheCommandLine(t *testing.T) {
	t.Parallel()
	workflows := []durable.Handler{account.Handler("")}
	client, err := durable.NewInMemory(t.Context(), durable.Config{Workflows: workflows})
	require.NoError(t, err)
	defer client.Stop(t.Context())
	handler, err := api.New(api.Config{Backend: api.NewLibrary(client, workflows), Authorizer: api.Keys{{
		Caller: api.Caller{Name: "shop", Scopes: api.AllScopes()}, Secrets: func() string { return gatewayKey },
	}}})
	require.NoError(t, err)
	bank := httptest.NewServer(handler)
	defer bank.Close()
	cli := terminal{t, env{"DATALAYER_DURABLE_URL": bank.URL, "DATALAYER_DURABLE_API_KEY": gatewayKey}}

	assert.Contains(t, cli.run(2, "update", "ann", "withdraw", "70", "--arguments", "{}"), "--or-start")
	assert.Contains(t, cli.run(2, "update", "ann", "withdraw", "70", "--or-start", ""), "workflow is required")
	assert.Equal(t, "30\n", cli.run(0, "update", "ann", "Withdraw", "70", "--or-start", "account", "--arguments", `{"amount": 100}`))
	assert.Contains(t, cli.run(12, "update", "ann", "withdraw", "70"), "only 30 is left")

	cli.run(0, "pause", "ann")
	hint := regexp.MustCompile(`--idempotency-key (\w+)`).FindStringSubmatch(cli.run(9, "update", "ann", "withdraw", "10", "--timeout", "1"))
	require.NotNil(t, hint)
	assert.Contains(t, cli.run(0, "describe", "ann"), "withdraw (update) (unread)")
	cli.run(0, "resume", "ann")
	assert.JSONEq(t, "20", string(decoded[wire.Answer](t, cli.run(0, "update", "ann", "withdraw", "10", "--idempotency-key", hint[1], "--json")).Reply))

	assert.Contains(t, cli.run(4, "update", "ann", "withdraw", "0"), "without answering")
	assert.Regexp(t, `(?m)^Previous run +ann~`, cli.run(0, "start", "Account", "--uid", "ann", "--again"))
}

func TestTheCatalogTakesNoUpdateAndStartsNoUIDAgain(t *testing.T) {
	t.Parallel()
	cli := serve(t, inMemory()).terminal()
	assert.Contains(t, cli.run(1, "update", "task", "input"), "take no updates")
	assert.Contains(t, cli.run(1, "signal", "task", "input", "--or-start", "ApprovalWorkflow"), "a uid has one run")
	assert.Contains(t, cli.run(1, "start", "ApprovalWorkflow", "--again"), "a uid has one run")
}
