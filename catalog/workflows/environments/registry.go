package environments

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// registry is Runtimes' internal routes for environments. Every write is safe to repeat. Most of the paths and
// bodies are assumed, and this file and records.go hold all of them.
type registry struct{ rest.Service }

func (r registry) get(ctx context.Context, path string, query url.Values, out any) error {
	return r.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/internal" + path, Query: query}, out)
}

func (r registry) write(ctx context.Context, method, path string, body, out any) error {
	return r.Do(ctx, rest.Request{Method: method, Path: "/internal" + path, JSON: body, Repeatable: true}, out)
}

func isConflict(err error) bool { return rest.StatusOf(err) == http.StatusConflict }

func (r registry) inputs(ctx context.Context, buildUID string) (build, version, error) {
	var answer struct {
		Build   build   `json:"build"`
		Version version `json:"version"`
	}
	err := r.get(ctx, rest.Path("/environment-builds/%s/inputs", buildUID), nil, &answer)
	return answer.Build, answer.Version, err
}

// setBuildStatus is a conflict for a build that has already ended otherwise.
func (r registry) setBuildStatus(ctx context.Context, buildUID string, status buildStatus) error {
	return r.write(ctx, http.MethodPut, rest.Path("/environment-builds/%s/status", buildUID), status, nil)
}

type logChunk struct {
	Sequence int    `json:"sequence"`
	Text     string `json:"text"`
}

func (r registry) appendLog(ctx context.Context, buildUID string, chunks []logChunk) error {
	return r.write(ctx, http.MethodPost, rest.Path("/environment-builds/%s/logs", buildUID), map[string]any{"chunks": chunks}, nil)
}

func (r registry) version(ctx context.Context, uid string) (v version, err error) {
	err = r.get(ctx, rest.Path("/environment-versions/%s", uid), nil, &v)
	return v, err
}

// moveVersion is a conflict unless the version is still in the state from.
func (r registry) moveVersion(ctx context.Context, uid string, from, to versionState, unavailable []string) error {
	return r.write(ctx, http.MethodPut, rest.Path("/environment-versions/%s/status", uid),
		map[string]any{"from": from, "status": to, "unavailableVariants": append([]string{}, unavailable...)}, nil)
}

// storeLock is a conflict for a version that has another lock.
func (r registry) storeLock(ctx context.Context, versionUID string, l lock) error {
	return r.write(ctx, http.MethodPut, rest.Path("/environment-versions/%s/lock", versionUID), l, nil)
}

// reportPackages is a conflict when another variant reported other versions.
func (r registry) reportPackages(ctx context.Context, versionUID, variant string, packages map[string]string) error {
	return r.write(ctx, http.MethodPut, rest.Path("/environment-versions/%s/package-report/%s", versionUID, variant),
		map[string]any{"packages": packages}, nil)
}

func (r registry) builds(ctx context.Context, versionUID string) (builds []build, err error) {
	for query := (url.Values{}); ; {
		var page struct {
			Items      []build `json:"items"`
			NextCursor string  `json:"nextCursor"`
		}
		if err := r.get(ctx, rest.Path("/environment-versions/%s/builds", versionUID), query, &page); err != nil {
			return nil, err
		}
		builds = append(builds, page.Items...)
		if page.NextCursor == "" || page.NextCursor == query.Get("cursor") {
			return builds, nil
		}
		query.Set("cursor", page.NextCursor)
	}
}

// artifactBatch is as many artifacts as Runtimes wants looked at in one go.
type artifactBatch struct {
	Items []artifact `json:"items"`
	// Unreadable is passed on as it came.
	Unreadable json.RawMessage `json:"unreadableEnvironments,omitempty"`
}

func (r registry) cached(ctx context.Context, ownerUID, cacheKey string) (batch artifactBatch, err error) {
	err = r.get(ctx, "/environment-cache", url.Values{"ownerUid": {ownerUID}, "cacheKey": {cacheKey}}, &batch)
	return batch, err
}

// recordArtifact stores one artifact per build.
func (r registry) recordArtifact(ctx context.Context, a artifact) (stored artifact, err error) {
	err = r.write(ctx, http.MethodPost, "/environment-artifacts", a, &stored)
	return stored, err
}

func (r registry) retained(ctx context.Context) (batch artifactBatch, err error) {
	err = r.get(ctx, "/environment-reconciliation/candidates", nil, &batch)
	return batch, err
}

func (r registry) collectable(ctx context.Context) (batch artifactBatch, err error) {
	err = r.get(ctx, "/environment-retention/candidates", nil, &batch)
	return batch, err
}

func (r registry) markCollected(ctx context.Context, artifactUID string) error {
	return r.write(ctx, http.MethodPost, rest.Path("/environment-artifacts/%s/collected", artifactUID), struct{}{}, nil)
}
