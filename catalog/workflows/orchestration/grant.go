package orchestration

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
)

// grantLife is how long IAM keeps a task grant.
const grantLife = 24 * time.Hour

// mintCredential makes sure that the person's key can be had, and issues the execution its grant, once for all attempts.
func (a *attempt) mintCredential(ctx context.Context) (catalog.Answer, error) {
	if _, err := a.person(ctx, ""); err != nil {
		return catalog.Fail(err)
	}
	holdings, err := a.record.Holdings(ctx)
	if err == nil && a.platform.IAM.Usable() && time.Since(holdings.GrantIssuedAt) >= grantLife {
		holdings, err = a.issueGrant(ctx)
	}
	if err != nil {
		return catalog.Fail(err)
	}
	return catalog.Done(map[string]string{"grant_uid": holdings.Grant})
}

func (a *attempt) issueGrant(ctx context.Context) (store.Holdings, error) {
	ctx, cancel := store.WithGrace(ctx) // a grant that isn't noted would never be revoked
	defer cancel()
	grant := platform.Grant{TaskUID: a.ExecutionID, UserUID: a.UserUID}
	var scopes []string
	for _, reference := range a.execution().Context.References {
		uri, _ := execution.ParseURI(reference.URI)
		kind, known := contextKinds[uri.Kind]
		if !known {
			continue
		}
		detail := platform.GrantDetail{Type: uri.Kind, Identifier: uri.UID, Actions: []string{"read"}}
		scopes = append(scopes, kind.readScope)
		if reference.Access == execution.Writable {
			detail.Actions, scopes = append(detail.Actions, "write"), append(scopes, kind.writeScope)
		}
		grant.Details = append(grant.Details, detail)
	}
	slices.Sort(scopes)
	grant.Scopes = strings.Join(slices.Compact(scopes), " ")

	issuedAt := execution.Now()
	uid, err := a.platform.IAM.IssueGrant(ctx, grant)
	if err != nil {
		return store.Holdings{}, err
	}
	return a.record.UpdateHoldings(ctx, func(h *store.Holdings) { h.Grant, h.GrantIssuedAt = uid, issuedAt })
}

// executionToken exchanges the grant for the token that the worker holds. If IAM gives none, the worker gets
// none, unless it is needed and IAM is only away.
func (a *attempt) executionToken(ctx context.Context, needed bool) (rest.Secret, error) {
	holdings, err := a.record.Holdings(ctx)
	if err != nil || holdings.Grant == "" {
		return "", err
	}
	until, e := holdings.GrantIssuedAt.Add(grantLife), a.execution()
	for _, limit := range []*time.Time{e.Deadline(), e.Context.ExpiresAt} {
		if limit != nil && limit.Before(until) {
			until = *limit
		}
	}
	token, err := a.platform.IAM.ExchangeGrant(ctx, holdings.Grant, until)
	if failed, ok := errors.AsType[*rest.Error](err); ok && needed && !failed.Final() {
		return "", err
	}
	if err != nil && ctx.Err() == nil {
		a.call.Log.Warn("IAM gave no token for the execution, so its worker gets no credential", "error", err)
	}
	return token.Secret, ctx.Err()
}
