package api

import (
	"net/http"
	"slices"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// Scope is something that a caller may be allowed to do.
type Scope string

// The scopes that routes ask for.
const (
	ScopeStart Scope = "start"
	ScopeRead  Scope = "read"
	// ScopeSignal covers signals and updates. One that may start a run also needs ScopeStart.
	ScopeSignal Scope = "signal"
	ScopeCancel Scope = "cancel"
	// ScopeRepair covers pause, resume, retry, accept, fork, terminate, delete and bulk actions.
	ScopeRepair Scope = "repair"
)

// AllScopes lists every scope.
func AllScopes() []Scope {
	return []Scope{ScopeStart, ScopeRead, ScopeSignal, ScopeCancel, ScopeRepair}
}

// Caller is who sent a request.
type Caller struct {
	// Name is recorded on what the caller starts, signals and cancels.
	Name   string
	Scopes []Scope
}

func (c Caller) need(scope Scope) error {
	if !slices.Contains(c.Scopes, scope) {
		return wire.ErrForbidden.Withf("the caller %s lacks the scope %s", c.Name, scope)
	}
	return nil
}

// Authorizer identifies callers. It returns wire.ErrUnauthenticated for a
// missing or unknown credential; the API then checks the route's scope.
type Authorizer interface {
	Authorize(r *http.Request) (Caller, error)
}

// AuthorizerFunc is a function that is an Authorizer.
type AuthorizerFunc func(r *http.Request) (Caller, error)

// Authorize calls f.
func (f AuthorizerFunc) Authorize(r *http.Request) (Caller, error) { return f(r) }
