package platform

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// ExecutionCommand is a command to the orchestration control plane.
type ExecutionCommand struct {
	// Verb is what follows "executions.", such as delegate or cancel.
	Verb           string
	AccountUID     string
	IdempotencyKey string
	Traceparent    string
	// Fields are the command's own, in the canonical model's spelling.
	Fields map[string]any
}

// Command sends a command, which its idempotency key makes safe to repeat, and decodes the answer into out.
func (a AIAgents) Command(ctx context.Context, as rest.Auth, command ExecutionCommand, out any) error {
	body := map[string]any{
		"command": "executions." + command.Verb, "idempotencyKey": command.IdempotencyKey,
		"issuedAt": time.Now().UTC().Truncate(time.Microsecond),
	}
	if command.Traceparent != "" {
		body["traceparent"] = command.Traceparent
	}
	maps.Copy(body, command.Fields)
	return a.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/orchestration/executions/%s", command.Verb),
		Query: InAccount(command.AccountUID), JSON: body, As: as, Repeatable: true,
	}, out)
}

// InAccount is the query that scopes a call to an account. With no uid it is the caller's own.
func InAccount(accountUID string) url.Values {
	if accountUID == "" {
		return nil
	}
	return url.Values{"account_uid": {accountUID}}
}
