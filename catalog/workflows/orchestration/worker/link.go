package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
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
	address.Path, address.Fragment = cmp.Or(address.Path, "/"), ""
	return address, nil
}

// Link is how an adapter reaches its worker.
type Link struct {
	Endpoint *url.URL
	Client   *rest.Client
	// As supplies the Bearer, which may be empty.
	As rest.Auth
	// Poll is the time between two questions about the same work.
	Poll time.Duration

	mu      sync.Mutex
	secrets []rest.Secret
}

// Bearer is As, and remembers each token for Redact.
func (l *Link) Bearer(ctx context.Context, rejected rest.Secret) (rest.Secret, error) {
	token, err := l.As(ctx, rejected)
	l.Conceal(token)
	return token, err
}

// Conceal makes Redact remove secret.
func (l *Link) Conceal(secret rest.Secret) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.secrets, secret) {
		l.secrets = append(l.secrets, secret)
	}
}

// Redact removes the tokens that were sent to the worker from what it sent
// back, since all that a worker says is stored.
func (l *Link) Redact(message []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := string(message)
	for _, secret := range l.secrets {
		text = secret.Redact(text)
	}
	return []byte(jwt.ReplaceAllStringFunc(text, redactGrantToken))
}

var jwt = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)

// redactGrantToken removes a token that an earlier connection sent. It can't have been stored, so it
// is known by its claim.
func redactGrantToken(token string) string {
	claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	if bytes.Contains(claims, []byte(`"task_grant_uid"`)) {
		return rest.Secret(token).Redact(token)
	}
	return token
}

// Pending is how many of text's last bytes may be the start of a secret.
func (l *Link) Pending(text string) (held int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, secret := range l.secrets {
		for n := min(len(secret)-1, len(text)); n > held; n-- {
			if strings.HasSuffix(text, string(secret[:n])) {
				held = n
			}
		}
	}
	return held
}

// Unreachable describes a failure to hear from a worker.
func Unreachable(protocol execution.Protocol, cause error) *execution.Error {
	if known, ok := errors.AsType[*execution.Error](cause); ok {
		return known
	}
	if failed, ok := errors.AsType[*url.Error](cause); ok {
		cause = failed.Err // the URL's query may hold a token
	}
	return execution.Errorf(execution.WorkerUnreachable, "The worker can't be reached: %v.", cause).From(Source(protocol)).Transient()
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

// RPCRequest is a JSON-RPC request, or a notification if its ID is 0.
type RPCRequest struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id,omitempty"`
	Method  string `json:"method"`
	Params  any    `json:"params"`
}

// Request makes an RPCRequest.
func Request(id int, method string, params any) RPCRequest {
	return RPCRequest{Version: "2.0", ID: id, Method: method, Params: params}
}
