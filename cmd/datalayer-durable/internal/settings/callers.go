package settings

import (
	"cmp"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"

	"github.com/datalayer/datalayer-durable/api"
)

var everyday = []api.Scope{api.ScopeStart, api.ScopeRead, api.ScopeSignal, api.ScopeCancel}

// callers are the Datalayer services that may call, each with the least it needs.
var callers = []struct {
	api.Caller
	// variables hold its key. The first that is set is used.
	variables []string
}{
	{api.Caller{Name: "jupyter-mcp-server", Scopes: everyday}, []string{"DATALAYER_MCP_SERVER_API_KEY", "DATALAYER_JUPYTER_MCP_SERVER_API_KEY"}},
	{api.Caller{Name: "scheduler", Scopes: everyday}, []string{"DATALAYER_SCHEDULER_DURABLE_API_KEY"}},
	{api.Caller{Name: "ai-agents", Scopes: everyday}, []string{"DATALAYER_AI_AGENTS_API_KEY"}},
	{api.Caller{Name: "runtimes", Scopes: everyday}, []string{"DATALAYER_RUNTIMES_DURABLE_API_KEY"}},
	{api.Caller{Name: "contents", Scopes: []api.Scope{api.ScopeStart, api.ScopeRead, api.ScopeCancel}}, []string{"DATALAYER_CONTENTS_API_KEY"}},
	{api.Caller{Name: "operator", Scopes: []api.Scope{api.ScopeRead}}, []string{"DATALAYER_OPERATOR_API_KEY"}},
}

// CallerKeys returns the keys of the callers that have a variable set. The others are refused.
func (e Environment) CallerKeys(log *slog.Logger) (keys api.Keys) {
	for _, caller := range callers {
		var path, key string
		for _, variable := range caller.variables {
			path, key = cmp.Or(path, e[variable+"_FILE"]), cmp.Or(key, e[variable])
		}
		switch {
		case path != "":
			keys = append(keys, api.Key{Caller: caller.Caller, Secrets: keyFile(path, log.With("caller", caller.Name))})
		case key != "":
			keys = append(keys, api.Key{Caller: caller.Caller, Secrets: func() string { return key }})
		}
	}
	return keys
}

// keyFile reads a file afresh each time. While it can't, its caller is refused, which is logged once.
func keyFile(path string, log *slog.Logger) func() string {
	var unreadable atomic.Bool
	return func() string {
		content, err := os.ReadFile(path)
		if failed := err != nil; !unreadable.Swap(failed) && failed {
			log.Warn("a caller is refused until its key file can be read", "error", err)
		}
		return strings.TrimPrefix(string(content), "\uFEFF")
	}
}
