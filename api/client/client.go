// Package client calls the HTTP API of a Datalayer Durable server.
//
//	c, err := client.New(client.Config{URL: "https://durable.example", Key: key})
//	run, err := c.Start(ctx, "ApprovalWorkflow", "task-42", map[string]string{"tool": "deploy"})
//	run, err = c.Wait(ctx, run.UID)
//	decision, err := client.Result[Decision](run)
//
// A refusal is a *wire.Refusal, so errors.Is(err, wire.ErrNotFound) and its like work. A server that
// can't be reached gives wire.ErrUnavailable, after which a request may have taken effect. Only
// [Client.Wait], [Client.Update] and [Client.Follow] try again by themselves.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

const (
	defaultTimeout = time.Minute
	maxProblem     = 8 << 10
)

// Config configures a [Client].
type Config struct {
	// URL is the server's, with or without /api/durable.
	URL string
	// Key is a service's key, and Token a platform administrator's own or the admin port's.
	Key, Token string
	// Timeout bounds each request, apart from the time that it asks the server to wait. The default is a minute.
	Timeout time.Duration
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
}

// Client is safe for concurrent use.
type Client struct {
	base    string
	header  http.Header
	timeout time.Duration
	http    *http.Client
	// reason goes with each repair.
	reason string
	// orStart goes with each signal and update, and again with each start.
	orStart *orStart
	again   bool
	// labels go with each start.
	labels map[string]string
}

// New checks the URL, and connects to nothing.
func New(config Config) (*Client, error) {
	address, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.RawQuery != "" || address.Fragment != "" {
		return nil, errors.New("the server's URL must look like https://host or http://host:4406")
	}
	header := http.Header{"Accept": {"application/json"}}
	if key := strings.TrimSpace(config.Key); key != "" {
		header.Set("X-API-Key", key)
	}
	if token := strings.TrimSpace(config.Token); token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	root := strings.TrimRight(address.String(), "/")
	return &Client{
		base:   strings.TrimSuffix(strings.TrimSuffix(root, wire.Prefix+"/v1"), wire.Prefix) + wire.Prefix + "/v1",
		header: header, timeout: cmp.Or(config.Timeout, defaultTimeout),
		// A redirect would carry the key to wherever it points.
		http: &http.Client{Transport: config.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}, nil
}

type request struct {
	method string
	// path is a list of segments, unescaped.
	path   []string
	query  url.Values
	header http.Header
	body   any
	// wait is how long the server may hold the request on purpose.
	wait time.Duration
}

func call[T any](ctx context.Context, c *Client, r request) (answer T, err error) {
	bounded, cancel := context.WithTimeout(ctx, c.timeout+r.wait)
	defer cancel()
	outgoing, err := c.build(bounded, r)
	if err != nil {
		return answer, err
	}
	response, err := c.http.Do(outgoing)
	if err != nil {
		return answer, unavailable(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return answer, refusal(response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, unavailable(ctx, err)
	}
	if err := fastjson.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("the answer of %s is not the API's: %w", outgoing.URL.Redacted(), err)
	}
	return answer, nil
}

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	address := c.base
	for _, segment := range r.path {
		switch segment {
		case "":
			return nil, wire.ErrInvalid.Withf("a uid or a name is empty")
		case ".", "..":
			segment += "\n" // The server ignores the newline. Without it, the URL would lead to another route.
		}
		address += "/" + url.PathEscape(segment)
	}
	var body []byte
	if r.body != nil {
		var err error
		if body, err = fastjson.Line(r.body); err != nil {
			return nil, wire.ErrInvalid.Withf("the request cannot be sent as JSON: %v", err)
		}
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	outgoing.URL.RawQuery, outgoing.Header = r.query.Encode(), c.header.Clone()
	outgoing.Header.Set("Content-Type", "application/json")
	for name, values := range r.header {
		outgoing.Header[name] = values
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(outgoing.Header))
	return outgoing, nil
}

// encode leaves <, > and & as they are, so that a value's size and text are the caller's.
func encode(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, wire.ErrInvalid.Withf("the value cannot be sent as JSON: %v", err)
	}
	return text.Bytes(), nil
}

// unavailable tells the caller's own giving up from the server's silence.
func unavailable(ctx context.Context, cause error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return wire.ErrUnavailable.Withf("the server did not answer: %v", cause)
}

func refusal(response *http.Response) error {
	var problem wire.Problem
	_ = json.NewDecoder(io.LimitReader(response.Body, maxProblem)).Decode(&problem) // A proxy's answer has no detail.
	detail := cmp.Or(problem.Detail, response.Request.URL.Redacted()+" answered "+response.Status)
	if response.StatusCode == http.StatusBadGateway || response.StatusCode == http.StatusGatewayTimeout {
		return wire.ErrUnavailable.Withf("%s", detail)
	}
	return &wire.Refusal{Status: response.StatusCode, Detail: detail}
}
