package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func TestEachCallerHasItsScopesAndIsRecorded(t *testing.T) {
	t.Parallel()
	callers := map[string]struct{ variable, scopes string }{
		"jupyter-mcp-server": {"DATALAYER_MCP_SERVER_API_KEY", "start read signal cancel"},
		"contents":           {"DATALAYER_CONTENTS_API_KEY", "start read cancel"},
		"operator":           {"DATALAYER_OPERATOR_API_KEY", "read"},
		"scheduler":          {"DATALAYER_SCHEDULER_DURABLE_API_KEY", "start read signal cancel"},
		"ai-agents":          {"DATALAYER_AI_AGENTS_API_KEY", "start read signal cancel"},
		"runtimes":           {"DATALAYER_RUNTIMES_DURABLE_API_KEY", "start read signal cancel"},
	}
	e := inMemory().with(env{"DATALAYER_RUNTIMES_API_KEY": "key-for-calls-out"})
	for name, caller := range callers {
		e[caller.variable] = "key-of-" + name
	}
	s := serve(t, e)

	for name, caller := range callers {
		as := s.as("X-API-Key", "key-of-"+name)
		var allowed []string
		for scope, status := range map[string]int{
			"start":  as.status(http.MethodPost, "/v1/workflows", approvalOf(name)),
			"read":   as.status(http.MethodGet, "/v1/workflows", ""),
			"signal": as.status(http.MethodPost, "/v1/workflows/absent/signal", approve),
			"cancel": as.status(http.MethodPost, "/v1/workflows/absent/cancel", ""),
			"repair": as.status(http.MethodPost, "/v1/workflows/absent/pause", ""),
		} {
			require.Contains(t, []int{http.StatusOK, http.StatusNotFound, http.StatusForbidden}, status)
			if status != http.StatusForbidden {
				allowed = append(allowed, scope)
			}
		}
		assert.ElementsMatch(t, strings.Fields(caller.scopes), allowed, name)
		if slices.Contains(allowed, "start") {
			assert.Equal(t, name, as.describe(name).StartedBy)
		}
	}
	assert.Equal(t, http.StatusUnauthorized, s.as("X-API-Key", "key-for-calls-out").status(http.MethodGet, "/v1/workflows", ""))
	assert.NotContains(t, s.output(), "key-of-")
}

func TestKeysRotateWithoutARestart(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "key")
	s := serve(t, inMemory().with(env{"DATALAYER_MCP_SERVER_API_KEY_FILE": file}))
	accepted := func() (keys []string) {
		for _, key := range []string{"old", "new", gatewayKey, ""} {
			if s.as("X-API-Key", key).status(http.MethodGet, "/v1/workflows", "") != http.StatusUnauthorized {
				keys = append(keys, key)
			}
		}
		return keys
	}
	assert.Empty(t, accepted(), "a missing file refuses the caller, whatever its variable holds")
	assert.Equal(t, 1, strings.Count(s.output(), "key file"))

	for _, content := range []string{"old\n", "old\r\n\r\nnew\r\n", "new"} {
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		assert.Equal(t, strings.Fields(content), accepted())
	}
	require.NoError(t, os.WriteFile(file, []byte("\n"), 0o600))
	assert.Empty(t, accepted())
}

func TestAdministratorsTokensAreCheckedWithIAMOnlyWhenTurnedOn(t *testing.T) {
	t.Parallel()
	iam := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/api/iam/v1/whoami", r.URL.Path)
		switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); token {
		case "roles", "roles_ss", "effective_roles", "effective_roles_ss":
			fmt.Fprintf(w, `{"success": true, "profile": {"uid": "usr_1", %q: ["platform_member", "platform_admin"]}}`, token)
		case "member":
			fmt.Fprint(w, `{"success": true, "profile": {"uid": "usr_2", "roles_ss": ["platform_member"]}}`)
		case "outage":
			w.WriteHeader(http.StatusBadGateway)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(iam.Close)
	e := inMemory().with(env{"DATALAYER_IAM_URL": iam.URL})

	off := serve(t, e).as("Authorization", "Bearer roles")
	assert.Contains(t, expect[wire.Problem](off, http.StatusUnauthorized, http.MethodGet, "/v1/workflows", "").Detail, "DATALAYER_DURABLE_ADMIN_TOKENS")

	on := serve(t, e.with(env{"DATALAYER_DURABLE_ADMIN_TOKENS": "true"}))
	for token, status := range map[string]int{
		"roles": 200, "roles_ss": 200, "effective_roles": 200, "effective_roles_ss": 200, "member": 403, "expired": 401, "outage": 503,
	} {
		assert.Equal(t, status, on.as("Authorization", "Bearer "+token).status(http.MethodGet, "/v1/workflows", ""), token)
	}
	assert.Equal(t, "platform_admin:usr_1", on.as("Authorization", "bearer roles").start(approvalOf("tsk_1")).StartedBy)
}
