// Package rest is the one HTTP client under every service that steps call. It bounds each call in time and size,
// retries only what is safe to repeat, follows no redirect, and keeps credentials out of errors.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/datalayer/datalayer-durable/catalog"
)

// DefaultMaxReply bounds an answer's body.
const DefaultMaxReply = 32 << 20

const (
	maxTries      = 3
	firstPause    = 100 * time.Millisecond
	maxErrorBytes = 64 << 10
)

// Client holds the connections that all services share.
type Client struct {
	// HTTP adds trace headers, follows no redirect and has no timeout. It is exported for WebSockets and SDKs.
	HTTP *http.Client
	// Timeout bounds a call, retries included.
	Timeout time.Duration

	transport *http.Transport
}

// NewClient makes a client whose calls take at most timeout.
func NewClient(timeout time.Duration) *Client {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		MaxIdleConns: 256, MaxIdleConnsPerHost: 64,
		// Uvicorn drops a connection that is idle for 5 s, and a POST that meets the drop has an unknown outcome.
		IdleConnTimeout: 4 * time.Second,
	}
	return &Client{Timeout: timeout, transport: transport, HTTP: &http.Client{
		Transport: tracing{transport},
		// A redirect would carry X-API-Key to whichever host it names.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close drops idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

type tracing struct{ next http.RoundTripper }

func (t tracing) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("traceparent") == "" {
		req = req.Clone(req.Context())
		propagation.TraceContext{}.Inject(req.Context(), propagation.HeaderCarrier(req.Header))
	}
	return t.next.RoundTrip(req)
}

// Service is one base URL, and the key that belongs to it. Copy it to call the same URL with another key.
type Service struct {
	Client *Client
	// Name is what errors call the service.
	Name string
	// URL has no trailing slash. When it is empty, calls fail naming Setting.
	URL     string
	Setting string
	// Key is sent when a request has no Bearer: as X-API-Key, or in Authorization if KeyScheme is set.
	Key       Secret
	KeyScheme string
}

// Configured reports whether the service has a URL.
func (s Service) Configured() bool { return s.URL != "" }

// Require is nil if the service has a URL, and otherwise names the setting and what it is needed for.
func (s Service) Require(neededFor string) error {
	if s.Configured() {
		return nil
	}
	return catalog.MissingSetting(s.Setting, neededFor)
}

// Do makes the call and decodes its JSON answer into out, unless out is nil. A call that fails gives an [*Error].
func (s Service) Do(ctx context.Context, req Request, out any) error {
	ctx, stop := context.WithTimeout(ctx, cmp.Or(req.Timeout, s.Client.Timeout))
	defer stop()
	return s.exchange(ctx, req, func(resp *http.Response, bearer Secret) *Error {
		defer resp.Body.Close()
		return s.decode(req, resp, bearer, out)
	})
}

// Stream makes the call and returns a 2xx response unread. Only ctx bounds it, and the caller closes the body.
func (s Service) Stream(ctx context.Context, req Request) (stream *http.Response, err error) {
	err = s.exchange(ctx, req, func(resp *http.Response, _ Secret) *Error {
		stream = resp
		return nil
	})
	return stream, err
}

// exchange sends the request until accept takes a 2xx response, or it is not safe or useful to go on.
func (s Service) exchange(ctx context.Context, req Request, accept func(*http.Response, Secret) *Error) error {
	if err := s.Require("calling " + s.Name); err != nil {
		return err
	}
	body, contentType, err := req.encode()
	if err != nil {
		return fmt.Errorf("encoding a request to %s: %w", s.Name, err)
	}
	var rejected Secret
	var failed *Error
	for try := 1; ; try++ {
		var bearer Secret
		if req.As != nil {
			if bearer, err = req.As(ctx, rejected); err != nil {
				return &CredentialError{err}
			}
		}
		if rejected != "" && bearer == rejected {
			return failed
		}
		resp, err := s.send(ctx, req, body, contentType, bearer)
		switch {
		case err != nil:
			failed = s.unanswered(req, err)
		case resp.StatusCode/100 != 2:
			answer, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
			_ = resp.Body.Close()
			failed = s.refused(req, resp, bearer, answer)
		default:
			if failed = accept(resp, bearer); failed == nil {
				return nil
			}
		}
		if failed.Status == http.StatusUnauthorized && bearer != "" && rejected == "" {
			rejected = bearer
			continue
		}
		if req.Once || try >= maxTries || !worthRetrying(req, failed) || !pause(ctx, try, failed.retryAfter) {
			return failed
		}
	}
}

// CredentialError says that a call was not made, because its Bearer could not be had.
type CredentialError struct{ cause error }

// Error does not unwrap, so that IAM's 404 is never taken for the 404 of the service that was to be called.
func (e *CredentialError) Error() string { return "getting a credential: " + e.cause.Error() }

// Final reports whether IAM refused.
func (e *CredentialError) Final() bool { return catalog.IsFinal(e.cause) }

// ErrorCode is the code that a run fails with.
func (e *CredentialError) ErrorCode() string { return "NO_CREDENTIAL" }

func (s Service) send(ctx context.Context, req Request, body []byte, contentType string, bearer Secret) (*http.Response, error) {
	target := s.URL + req.Path
	if len(req.Query) > 0 {
		target += "?" + req.Query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, req.Method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "datalayer-durable")
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	switch {
	case bearer != "":
		request.Header.Set("Authorization", "Bearer "+string(bearer))
	case s.Key != "" && s.KeyScheme != "":
		request.Header.Set("Authorization", s.KeyScheme+" "+string(s.Key))
	case s.Key != "":
		request.Header.Set("X-API-Key", string(s.Key))
	}
	maps.Copy(request.Header, req.Header)
	return s.Client.HTTP.Do(request)
}

func (s Service) decode(req Request, resp *http.Response, bearer Secret, out any) *Error {
	limit := cmp.Or(req.MaxReply, DefaultMaxReply)
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if err != nil {
		return s.unanswered(req, err)
	}
	if int64(len(body)) > limit {
		return s.unusable(req, resp, fmt.Sprintf("the answer is larger than %d bytes", limit))
	}
	var envelope struct {
		Success *bool `json:"success"`
	}
	if json.Unmarshal(body, &envelope) == nil && envelope.Success != nil && !*envelope.Success {
		return s.refused(req, resp, bearer, body)
	}
	if out == nil || resp.StatusCode == http.StatusNoContent {
		return nil
	}
	if err := json.Unmarshal(body, out); err != nil {
		failed := s.unusable(req, resp, "the answer is not the JSON expected: "+err.Error())
		failed.garbled = true
		return failed
	}
	return nil
}

func (s Service) unusable(req Request, resp *http.Response, message string) *Error {
	return &Error{Service: s.Name, Method: req.Method, Path: req.Path, Status: resp.StatusCode, Message: message}
}

func (s Service) unanswered(req Request, err error) *Error {
	err = withoutURL(err)
	message := err.Error()
	if errors.Is(err, context.DeadlineExceeded) {
		message = "the call timed out"
	}
	return &Error{Service: s.Name, Method: req.Method, Path: req.Path, Message: message, cause: err}
}

func (s Service) refused(req Request, resp *http.Response, bearer Secret, body []byte) *Error {
	body = []byte(s.Key.Redact(bearer.Redact(string(body))))
	failed := s.unusable(req, resp, cmp.Or(explanation(body), strings.ToLower(http.StatusText(resp.StatusCode))))
	failed.Body, failed.retryAfter = body, retryAfter(resp.Header.Get("Retry-After"))
	return failed
}

func worthRetrying(req Request, failed *Error) bool {
	switch failed.Status {
	case 0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return req.repeatable() || failed.NotHandled()
	default:
		return false
	}
}

// pause waits before the next try. It reports false, at once, if the call would be over by then.
func pause(ctx context.Context, try int, atLeast time.Duration) bool {
	delay := max(atLeast, firstPause<<(try-1)+rand.N(firstPause)) //nolint:gosec // jitter
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= delay {
		return false
	}
	return Sleep(ctx, delay) == nil
}

// Sleep pauses inside a step. It returns the cause of ctx if that ends first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(delay):
		return nil
	}
}
