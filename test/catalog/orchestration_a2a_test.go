package catalog_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	adapter "github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

func TestAnAgentLaidOutAsTheSDKsIsReachedByEitherURL(t *testing.T) {
	onBindings(t, []agents.Binding{agents.A2Av1, agents.A2Av03}, func(o *orchestra, binding agents.Binding) {
		for _, path := range []execution.Text{"", agents.InvokePath} {
			w := agents.NewSDKWorker(o.Platform, binding, agents.Answers("Forty-two."))
			w.Agent.Endpoint += path
			// Its card then has no "streaming", and it refuses a stream.
			w.Unary.Store(true)
			d := o.delegate(agents.NewExecution(w.Agent))
			d.ends(execution.Completed)
			assert.Equal(o, "Forty-two.", d.answer(), path)
		}
	})
}

// An agent behind a proxy's prefix does not know that prefix, so the path in its card may be another agent's.
func TestAnAgentUnderAPrefixIsNotMistakenForTheOneAtTheRoot(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		for _, c := range []struct{ cardHost, listensAt string }{{"", "/named"}, {"", "/named/invoke"}, {"10.0.0.1:8000", "/named/invoke"}} {
			named, other := o.newWorker(agents.A2Av1, agents.Answers("Named.")), o.newWorker(agents.A2Av1, agents.Answers("Other."))
			proxy := http.NewServeMux()
			proxy.Handle(c.listensAt, named)
			proxy.Handle("/invoke", other)
			proxy.HandleFunc("/named/.well-known/agent-card.json", func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintf(w, `{"supportedInterfaces": [{"url": "http://%s/invoke"}], "capabilities": {"streaming": true}}`, cmp.Or(c.cardHost, r.Host))
			})
			server := httptest.NewServer(proxy)
			o.Cleanup(server.Close)
			named.Agent.Endpoint = execution.Text(server.URL + "/named")
			d := o.delegate(agents.NewExecution(named.Agent))
			d.ends(execution.Completed)
			assert.Equal(o, "Named.", d.answer(), c)
		}
	})
}

func TestAnAgentIsSentItsTenantAndTheExtensionThatItDeclares(t *testing.T) {
	onBindings(t, []agents.Binding{agents.A2Av1, agents.A2Av03}, func(o *orchestra, binding agents.Binding) {
		w := agents.NewSDKWorker(o.Platform, binding, agents.Answers("Forty-two."))
		w.Agent.Endpoint += agents.InvokePath
		w.Extended.Store(true)
		o.delegate(agents.NewExecution(w.Agent)).ends(execution.Completed)
		require.Len(o, w.Jobs(), 1)
		job := w.Jobs()[0]
		assert.Equal(o, adapter.ExtensionURI, cmp.Or(job.Header.Get("A2A-Extensions"), job.Header.Get("X-A2A-Extensions")))
		if binding == agents.A2Av1 {
			assert.Equal(o, agents.Tenant, job.Tenant)
		}
	})
}
