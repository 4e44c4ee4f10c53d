package platform

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

var knownScopes = []string{"notebooks:read", "notebooks:write", "code:execute", "data:read", "data:write", "tools:use", "sandboxes:manage"}

// IAM mints temporary keys and task grants, and holds reservations.
type IAM struct {
	*Service

	mu           sync.Mutex
	alsoFor      []*Service
	tokens       map[string]token
	grants       []*Grant
	reservations map[string]Reservation
}

type token struct {
	user  string
	grant *Grant
}

// Grant is a task grant.
type Grant struct {
	UID     string   `json:"-"`
	TaskUID string   `json:"task_uid"`
	UserUID string   `json:"user_uid"`
	OrgUID  string   `json:"org_uid"`
	Scopes  string   `json:"scopes"`
	Details []Object `json:"authorization_details"`
	Revoked bool     `json:"-"`
}

// Reservation is credits held.
type Reservation struct {
	ID           string          `json:"id"`
	Credits      float64         `json:"credits"`
	Resource     string          `json:"resource"`
	ResourceType string          `json:"resource_type"`
	Metadata     json.RawMessage `json:"metadata,omitempty"`
}

func newIAM(p *Platform) *IAM {
	i := &IAM{Service: p.NewService("iam", "/api/iam/v1"), tokens: map[string]token{}, reservations: map[string]Reservation{}}
	i.Handle("POST /api-keys/temporary", ServiceKey, locked(&i.mu, i.temporaryKey))
	i.Handle("POST /oauth/task-grants", ServiceKey, locked(&i.mu, i.issue))
	i.Handle("POST /oauth/task-grants/{uid}/token", ServiceKey, locked(&i.mu, i.exchange))
	i.Handle("POST /oauth/task-grants/{uid}/revoke", ServiceKey, locked(&i.mu, i.revoke))
	i.Handle("POST /usage/reservations", Person, locked(&i.mu, i.reserve))
	i.Handle("GET /usage/reservations/{id}", Person, locked(&i.mu, i.reservation))
	i.Handle("DELETE /usage/reservations/{id}", Person, locked(&i.mu, i.reservation))
	return i
}

func locked(mu *sync.Mutex, route Route) Route {
	return func(r *Request) Reply {
		mu.Lock()
		defer mu.Unlock()
		return route(r)
	}
}

func (i *IAM) mint(kind string, minted token) string {
	secret := i.platform.NewSecret(kind, append(i.platform.personalServices(), i.alsoFor...)...)
	i.tokens[secret] = minted
	return secret
}

func (i *IAM) temporaryKey(r *Request) Reply {
	var body struct {
		UserUID string `json:"user_uid"`
	}
	if broken := r.Decode(&body, "user_uid"); broken != nil {
		return broken
	}
	return Success("token", i.mint("temporary", token{user: body.UserUID}))
}

func (i *IAM) issue(r *Request) Reply {
	grant := &Grant{UID: "grant-" + rand.Text()}
	if broken := r.Decode(grant, "task_uid", "user_uid", "authorization_details"); broken != nil {
		return broken
	}
	for scope := range strings.FieldsSeq(grant.Scopes) {
		if !slices.Contains(knownScopes, scope) {
			return r.Violation("there is no scope %q", scope)
		}
	}
	if at := slices.IndexFunc(i.grants, func(g *Grant) bool { return g.TaskUID == grant.TaskUID && !g.Revoked }); at >= 0 {
		grant = i.grants[at]
	} else {
		i.grants = append(i.grants, grant)
	}
	return JSON(http.StatusCreated, Object{"grant": Object{"uid": grant.UID, "scopes": strings.Fields(grant.Scopes)}})
}

func (i *IAM) grant(uid string) *Grant {
	if at := slices.IndexFunc(i.grants, func(g *Grant) bool { return g.UID == uid }); at >= 0 {
		return i.grants[at]
	}
	return nil
}

func (i *IAM) exchange(r *Request) Reply {
	var body struct {
		Run   bool      `json:"run"`
		Until time.Time `json:"until"`
	}
	if broken := r.Decode(&body, "run", "until"); broken != nil {
		return broken
	}
	grant := i.grant(r.PathValue("uid"))
	if grant == nil || grant.Revoked {
		return Detail(http.StatusNotFound, "no such grant")
	}
	return JSON(http.StatusOK, Object{
		"access_token": i.mint("grant", token{user: grant.UserUID, grant: grant}),
		"expires_in":   max(int(time.Until(body.Until).Seconds()), 1),
	})
}

func (i *IAM) revoke(r *Request) Reply {
	var body struct {
		Reason string `json:"reason"`
	}
	if broken := r.Decode(&body, "reason"); broken != nil {
		return broken
	}
	grant := i.grant(r.PathValue("uid"))
	if grant == nil {
		return Detail(http.StatusNotFound, "no such grant")
	}
	grant.Revoked = true
	return JSON(http.StatusOK, Object{"success": true})
}

func (i *IAM) reserve(r *Request) Reply {
	var reservation Reservation
	if broken := r.Decode(&reservation, "id", "credits", "resource_type"); broken != nil {
		return broken
	}
	if _, open := i.reservations[reservation.ID]; open {
		return r.Violation("reservation %s is already open", reservation.ID)
	}
	i.reservations[reservation.ID] = reservation
	return Success("reservation", reservation)
}

func (i *IAM) reservation(r *Request) Reply {
	reservation, open := i.reservations[r.PathValue("id")]
	if !open {
		return Detail(http.StatusNotFound, "no such reservation")
	}
	if r.Method == http.MethodDelete {
		delete(i.reservations, reservation.ID)
	}
	return Success("reservation", reservation)
}

// Identify says whose a token is, if it is still good.
func (i *IAM) Identify(secret string) (user, grant string, ok bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	found, ok := i.tokens[secret]
	if !ok || found.grant == nil {
		return found.user, "", ok
	}
	return found.user, found.grant.UID, !found.grant.Revoked
}

// ExpireTokens ends every token minted so far.
func (i *IAM) ExpireTokens() {
	i.mu.Lock()
	defer i.mu.Unlock()
	clear(i.tokens)
}

// ExpireGrants ends every grant issued so far.
func (i *IAM) ExpireGrants() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, grant := range i.grants {
		grant.Revoked = true
	}
}

// Grants is every grant issued, oldest first.
func (i *IAM) Grants() []Grant {
	i.mu.Lock()
	defer i.mu.Unlock()
	return copies(i.grants)
}

// Reservations is those that are open.
func (i *IAM) Reservations() []Reservation {
	i.mu.Lock()
	defer i.mu.Unlock()
	var open []Reservation
	for _, reservation := range i.reservations {
		open = append(open, reservation)
	}
	return open
}

func copies[T any](items []*T) []T {
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = *item
	}
	return values
}
