package platform

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

const temporaryKeyLife = 10 * time.Minute

// IAM issues credentials and holds credits.
type IAM struct{ rest.Service }

// Usable reports whether IAM has both its URL and its key.
func (i IAM) Usable() bool { return i.Configured() && i.Key != "" }

// RequireKey is nil if IAM is usable, and otherwise names the missing settings.
func (i IAM) RequireKey(neededFor string) error {
	return catalog.AllMissing(i.Require(neededFor), catalog.RequireSetting(i.Key, "DATALAYER_IAM_API_KEY", neededFor))
}

// Token is a credential and how long it lasts.
type Token struct {
	Secret rest.Secret
	Life   time.Duration
}

// TemporaryKey mints a key for a person. Steps use [Platform.As], which caches it.
func (i IAM) TemporaryKey(ctx context.Context, userUID string) (Token, error) {
	return i.token(ctx, "/api-keys/temporary", map[string]any{"user_uid": userUID})
}

// ExchangeGrant gets a grant's token, for use until the given time.
func (i IAM) ExchangeGrant(ctx context.Context, grantUID string, until time.Time) (Token, error) {
	body := map[string]any{"run": true, "until": until.UTC().Format(time.RFC3339)}
	return i.token(ctx, rest.Path("/oauth/task-grants/%s/token", grantUID), body)
}

func (i IAM) token(ctx context.Context, path string, body any) (Token, error) {
	var answer struct {
		Token       rest.Secret     `json:"token"`
		APIKey      rest.Secret     `json:"api_key"`
		AccessToken rest.Secret     `json:"access_token"`
		ExpiresIn   catalog.Seconds `json:"expires_in"`
	}
	if err := i.Do(ctx, rest.Request{Method: http.MethodPost, Path: path, JSON: body, Repeatable: true}, &answer); err != nil {
		return Token{}, err
	}
	secret := cmp.Or(answer.Token, answer.APIKey, answer.AccessToken)
	if secret == "" {
		return Token{}, errors.New("IAM answered POST " + path + " with no token")
	}
	return Token{Secret: secret, Life: cmp.Or(answer.ExpiresIn.Duration(), temporaryKeyLife)}, nil
}

// Grant asks for a task grant.
type Grant struct {
	TaskUID string `json:"task_uid"`
	UserUID string `json:"user_uid"`
	OrgUID  string `json:"org_uid,omitempty"`
	// Scopes are separated by spaces.
	Scopes  string        `json:"scopes"`
	Details []GrantDetail `json:"authorization_details"`
}

// GrantDetail names one thing that a grant reaches, as RFC 9396 spells it.
type GrantDetail struct {
	Type       string   `json:"type"`
	Identifier string   `json:"identifier,omitempty"`
	Actions    []string `json:"actions"`
}

// IssueGrant returns the uid of the task's grant. IAM keeps one grant per task, so it is safe to repeat.
func (i IAM) IssueGrant(ctx context.Context, grant Grant) (string, error) {
	if grant.Details == nil {
		grant.Details = []GrantDetail{}
	}
	var answer struct {
		Grant struct {
			UID string `json:"uid"`
		} `json:"grant"`
	}
	err := i.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/oauth/task-grants", JSON: grant, Repeatable: true}, &answer)
	if err == nil && answer.Grant.UID == "" {
		err = errors.New("IAM answered POST /oauth/task-grants with no grant")
	}
	return answer.Grant.UID, err
}

// RevokeGrant ends a grant. One that is already gone is no error.
func (i IAM) RevokeGrant(ctx context.Context, grantUID, reason string) error {
	return gone(i.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: rest.Path("/oauth/task-grants/%s/revoke", grantUID),
		JSON: map[string]string{"reason": reason}, Repeatable: true,
	}, nil))
}

// Reservation is credits held under an id that the holder chooses.
type Reservation struct {
	ID           string         `json:"id"`
	Credits      float64        `json:"credits"`
	Resource     string         `json:"resource"`
	ResourceType string         `json:"resource_type"`
	Metadata     map[string]any `json:"metadata,omitempty"`
}

// OpenReservation holds credits, unless a reservation with that id is already open. A 409 is a spent quota.
func (i IAM) OpenReservation(ctx context.Context, as rest.Auth, reservation Reservation) error {
	if err := i.Reservation(ctx, as, reservation.ID, nil); !rest.IsNotFound(err) {
		return err
	}
	return i.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/usage/reservations", JSON: reservation, As: as}, nil)
}

// Reservation decodes an open reservation into out, which may be nil. There being none is a 404.
func (i IAM) Reservation(ctx context.Context, as rest.Auth, id string, out any) error {
	answer := struct {
		Reservation any `json:"reservation"`
	}{out}
	return i.Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path("/usage/reservations/%s", id), As: as}, &answer)
}

// CloseReservation gives the credits back. One that is already closed is no error.
func (i IAM) CloseReservation(ctx context.Context, as rest.Auth, id string) error {
	return gone(i.Do(ctx, rest.Request{Method: http.MethodDelete, Path: rest.Path("/usage/reservations/%s", id), As: as}, nil))
}
