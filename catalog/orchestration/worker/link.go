package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/orchestration/execution"
)

// ParseEndpoint reads the address of a worker. A caller chooses it, so it may
// only be a network address: "stdio:<command>" would run a program here.
func ParseEndpoint(protocol execution.Protocol, endpoint string) (*url.URL, *execution.Error) {
	schemes := map[execution.Protocol][]string{
		execution.A2A: {"http", "https"},
		execution.ACP: {"ws", "wss", "http", "https"},
	}[protocol]
	if schemes == nil {
		return nil, execution.Errorf(execution.UnsupportedOperation, "There is no adapter for the protocol %q.", protocol)
	}
	endpoint = strings.TrimSpace(endpoint)
	if strings.HasPrefix(strings.ToLower(endpoint), "stdio:") {
		return nil, execution.Errorf(execution.UnsupportedOperation, "A stdio: endpoint is refused: this service starts no program for a worker.").From(Source(protocol))
	}
	address, err := url.Parse(endpoint)
	if err != nil || address.Host == "" || !slices.Contains(schemes, address.Scheme) {
		return nil, execution.Errorf(execution.InvalidCommand, "agent.endpoint must be a URL with one of the schemes %s.", strings.Join(schemes, ", ")).From(Source(protocol))
	}
	return address, nil
}

// Link is how an adapter reaches its worker.
type Link struct {
	Endpoint *url.URL
	// HTTP must add trace headers, follow no redirect and have no overall timeout.
	HTTP *http.Client
	// Bearer returns the token for one request, or "" for none.
	Bearer func(context.Context) (string, error)
	// Timeout bounds a call that the worker should answer at once.
	Timeout time.Duration
	// Poll is the time between two questions about the same work.
	Poll time.Duration

	mu      sync.Mutex
	secrets []string
}

// Header returns the headers that authenticate a request.
func (l *Link) Header(ctx context.Context) (http.Header, error) {
	token, err := l.Bearer(ctx)
	if err != nil {
		return nil, fmt.Errorf("getting a token for the worker: %w", err)
	}
	header := http.Header{}
	if token != "" {
		l.Conceal(token)
		header.Set("Authorization", "Bearer "+token)
	}
	return header, nil
}

// Conceal makes Redact remove secret.
func (l *Link) Conceal(secret string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if secret != "" && !slices.Contains(l.secrets, secret) {
		l.secrets = append(l.secrets, secret)
	}
}

// Redact removes the tokens that were sent to the worker from what it sent
// back, since all that a worker says is stored.
func (l *Link) Redact(message []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, secret := range l.secrets {
		message = bytes.ReplaceAll(message, []byte(secret), []byte("[redacted]"))
	}
	return message
}

// Unreachable describes a failure to hear from a worker.
func Unreachable(protocol execution.Protocol, cause error) *execution.Error {
	if known, ok := errors.AsType[*execution.Error](cause); ok {
		return known
	}
	if failed, ok := errors.AsType[*url.Error](cause); ok {
		cause = failed.Err // the URL's query may hold a token
	}
	return execution.Errorf(execution.WorkerUnreachable, "The worker did not answer: %v.", cause).From(Source(protocol)).Transient()
}

// RPCMessage is any JSON-RPC 2.0 message.
type RPCMessage struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *RPCError       `json:"error,omitempty"`
}

// RPCError is a JSON-RPC error.
type RPCError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// JSON-RPC's own error codes.
const (
	MethodNotFound = -32601
	InvalidParams  = -32602
)

func (e *RPCError) Error() string { return fmt.Sprintf("error %d: %s", e.Code, Summary(e.Message)) }

// Request encodes a JSON-RPC request, or a notification if id is 0.
func Request(id int, method string, params any) ([]byte, error) {
	request := map[string]any{"jsonrpc": "2.0", "method": method, "params": params}
	if id != 0 {
		request["id"] = id
	}
	return json.Marshal(request)
}
