// Package auth decides who is calling the API: a service, by its key, or a platform administrator, by a token.
package auth

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

const administratorRole = "platform_admin"

// Authorizer is the server's api.Authorizer.
type Authorizer struct {
	Keys api.Keys
	// IAM checks administrators' tokens. If it is nil, no token is accepted.
	IAM *rest.Service
}

// Authorize implements api.Authorizer.
func (a Authorizer) Authorize(r *http.Request) (api.Caller, error) {
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") || strings.TrimSpace(r.Header.Get(api.KeyHeader)) != "" {
		return a.Keys.Authorize(r)
	}
	if a.IAM == nil {
		return api.Caller{}, wire.ErrUnauthenticated.Withf(
			"send a key in %s; a Bearer token is accepted only with DATALAYER_DURABLE_ADMIN_TOKENS=true", api.KeyHeader)
	}
	return a.administrator(r.Context(), rest.Secret(words[1]))
}

// administrator asks IAM every time, so that a revoked token or role stops working at once.
func (a Authorizer) administrator(ctx context.Context, token rest.Secret) (api.Caller, error) {
	var answer struct {
		Profile struct {
			UID string `json:"uid"`
			// Datalayer's services spell the list of roles in four ways.
			Roles            []string `json:"roles"`
			RolesSS          []string `json:"roles_ss"`
			EffectiveRoles   []string `json:"effective_roles"`
			EffectiveRolesSS []string `json:"effective_roles_ss"`
		} `json:"profile"`
	}
	err := a.IAM.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/whoami", As: rest.Bearer(token), Once: true}, &answer)
	profile := answer.Profile
	switch {
	case err != nil && !catalog.IsFinal(err):
		return api.Caller{}, wire.ErrUnavailable.Withf("the token could not be checked, because IAM is unavailable")
	case err != nil || profile.UID == "":
		return api.Caller{}, wire.ErrUnauthenticated.Withf("IAM does not accept the Bearer token")
	case !slices.Contains(slices.Concat(profile.Roles, profile.RolesSS, profile.EffectiveRoles, profile.EffectiveRolesSS), administratorRole):
		return api.Caller{}, wire.ErrForbidden.Withf("the Bearer token lacks the role %s", administratorRole)
	}
	return api.Caller{Name: administratorRole + ":" + profile.UID, Scopes: api.AllScopes()}, nil
}

// KeyHolders names the callers that have a key now.
func (a Authorizer) KeyHolders() (names []string) {
	for _, key := range a.Keys {
		if strings.TrimSpace(key.Secrets()) != "" {
			names = append(names, key.Caller.Name)
		}
	}
	return names
}
