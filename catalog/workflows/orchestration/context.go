package orchestration

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// contextKind says where a kind of reference is looked up, and which scopes reach it.
type contextKind struct {
	service func(*platform.Platform) rest.Service
	// path answers with the record under the key envelope.
	path, envelope        string
	readScope, writeScope string
}

func spacer(p *platform.Platform) rest.Service   { return p.Spacer.Service }
func contents(p *platform.Platform) rest.Service { return p.Contents.Service }
func runtimes(p *platform.Platform) rest.Service { return p.Runtimes.Service }

var contextKinds = map[string]contextKind{
	"notebook": {spacer, "/notebooks/%s", "notebook", "notebooks:read", "notebooks:write"},
	"document": {spacer, "/lexicals/%s", "document", "notebooks:read", "notebooks:write"},
	"dataset":  {contents, "/sources/%s", "source", "data:read", "data:write"},
	"sandbox":  {runtimes, "/runtimes/%s", "runtime", "code:execute", "sandboxes:manage"},
	"snapshot": {runtimes, "/sandbox-snapshots/%s", "snapshot", "data:read", "sandboxes:manage"},
}

const lookupsAtOnce = 8

// authorizeContext looks up every reference with the execution's own token, before any compute is bought.
func (a *attempt) authorizeContext(ctx context.Context) (catalog.Answer, error) {
	manifest := a.execution().Context
	if expired := manifest.Expired(time.Now()); expired != nil {
		return catalog.Fail(expired)
	}
	if len(manifest.References) == 0 {
		return catalog.Done(nil)
	}
	token, err := a.executionToken(ctx, false)
	if err != nil {
		return catalog.Fail(err)
	}
	found := make([]execution.Resolution, len(manifest.References))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, reference := range manifest.References {
		lookups.Go(func() error {
			found[i] = a.lookUp(ctx, token, reference.URI)
			return ctx.Err()
		})
	}
	if err := lookups.Wait(); err != nil {
		return catalog.Fail(err)
	}

	// A refusal that a retry could cure must not hide one that it could not.
	var verdict *execution.Error
	for i, reference := range manifest.References {
		if refusal := reference.Refusal(found[i]); refusal != nil && (verdict == nil || verdict.Retryable && !refusal.Retryable) {
			verdict = refusal
		}
	}
	if verdict != nil {
		return catalog.Fail(verdict)
	}
	return catalog.Done(found)
}

func (a *attempt) lookUp(ctx context.Context, token rest.Secret, reference string) execution.Resolution {
	resolution := execution.Resolution{URI: reference, Finding: execution.Unavailable}
	uri, _ := execution.ParseURI(reference)
	kind, known := contextKinds[uri.Kind]
	if !known {
		resolution.Finding = execution.Unresolvable
		return resolution
	}
	if token == "" {
		return resolution // with no Bearer the call would go with this service's key, which sees more than the person
	}
	var record map[string]json.RawMessage
	err := kind.service(a.platform).Do(ctx, rest.Request{Method: http.MethodGet, Path: rest.Path(kind.path, uri.UID), As: rest.Bearer(token)}, &record)
	switch status := rest.StatusOf(err); {
	case err == nil:
		resolution.Finding, resolution.Version = execution.Resolved, servedVersion(record, kind.envelope, uri.Version)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		resolution.Finding = execution.Denied
	case status == http.StatusNotFound:
		resolution.Finding = execution.Missing
	default:
		a.call.Log.Warn("a context reference could not be looked up", "uri", reference, "error", err)
	}
	return resolution
}

// servedVersion returns the record's version in the terms that the reference uses, or "" if the record doesn't say.
func servedVersion(record map[string]json.RawMessage, envelope, wanted string) string {
	var inner map[string]json.RawMessage
	if json.Unmarshal(record[envelope], &inner) == nil {
		record = inner
	}
	field := "version"
	switch {
	case wanted == execution.Live, wanted == "latest":
		return ""
	case strings.HasPrefix(wanted, "sha256:"):
		field = "content_hash"
	}
	var version string
	if json.Unmarshal(record[field], &version) != nil {
		return string(record[field]) // a number
	}
	return version
}
