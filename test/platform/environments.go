package platform

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// BuildLogRoute takes a build's log.
const BuildLogRoute = "POST /internal/environment-builds/{uid}/logs"

var versionMoves = map[string][]string{
	"draft": {"resolving"}, "resolving": {"resolved", "failed"}, "resolved": {"building"}, "building": {"validating", "failed"},
	"validating": {"ready", "partially_ready", "failed"}, "partially_ready": {"ready"},
}

// Environments is Runtimes' registry of environments, and the secrets in IAM that builds use.
type Environments struct {
	// BuildSecret is the value of the secret dlsec_1, and ProviderSecret the owner's key at every managed provider.
	BuildSecret, ProviderSecret string

	mu        sync.Mutex
	versions  map[string]*EnvironmentVersion
	builds    []*EnvironmentBuild
	artifacts []Object
}

// EnvironmentVersion is a version, and the states it has been through.
type EnvironmentVersion struct {
	UID           string                       `json:"uid"`
	OwnerUID      string                       `json:"ownerUid"`
	Status        string                       `json:"status"`
	Environment   Object                       `json:"environment"`
	LockText      string                       `json:"lockText"`
	LockDigest    string                       `json:"lockDigest"`
	ResolvedBases map[string]string            `json:"resolvedBases"`
	PackageReport map[string]map[string]string `json:"packageReport"`
	History       []string                     `json:"-"`
	Unavailable   []string                     `json:"-"`
}

// EnvironmentBuild is a build, and its log.
type EnvironmentBuild struct {
	UID        string `json:"uid"`
	VersionUID string `json:"versionUid"`
	OwnerUID   string `json:"ownerUid"`
	Variant    string `json:"variant"`
	Force      bool   `json:"force"`
	BuildStatus
	Chunks []string `json:"-"`
}

// BuildStatus is what a build is told.
type BuildStatus struct {
	Status      string `json:"status"`
	ErrorCode   string `json:"errorCode"`
	ErrorDetail string `json:"errorDetail"`
	Retryable   bool   `json:"retryable"`
	CacheHit    bool   `json:"cacheHit"`
}

// Log is the whole log.
func (b EnvironmentBuild) Log() string { return strings.Join(b.Chunks, "") }

func (b EnvironmentBuild) ended() bool { return b.Status != "queued" && b.Status != "running" }

// AddEnvironments adds the routes.
func (p *Platform) AddEnvironments() *Environments {
	e := &Environments{versions: map[string]*EnvironmentVersion{}, BuildSecret: p.NewSecret("build"), ProviderSecret: p.NewSecret("provider")}
	done := JSON(http.StatusOK, Object{})
	for route, answer := range map[string]Route{
		"GET /internal/environment-builds/{uid}/inputs": e.ofBuild(func(_ *Request, b *EnvironmentBuild) Reply {
			return JSON(http.StatusOK, Object{"build": b, "version": e.versions[b.VersionUID]})
		}),
		"PUT /internal/environment-builds/{uid}/status": e.ofBuild(setBuildStatus),
		BuildLogRoute: e.ofBuild(appendLog),
		"GET /internal/environment-versions/{uid}":                          e.ofVersion(func(_ *Request, v *EnvironmentVersion) Reply { return JSON(http.StatusOK, v) }),
		"PUT /internal/environment-versions/{uid}/status":                   e.ofVersion(moveVersion),
		"PUT /internal/environment-versions/{uid}/lock":                     e.ofVersion(storeLock),
		"PUT /internal/environment-versions/{uid}/package-report/{variant}": e.ofVersion(reportPackages),
		"GET /internal/environment-versions/{uid}/builds":                   e.ofVersion(e.listBuilds),
		"POST /internal/environment-artifacts":                              e.recordArtifact,
		"GET /internal/environment-cache": func(r *Request) Reply {
			return JSON(http.StatusOK, Object{"items": e.artifactsWhere("cacheKey", r.URL.Query().Get("cacheKey"))})
		},
		"GET /internal/environment-reconciliation/candidates": func(*Request) Reply {
			return JSON(http.StatusOK, Object{"items": e.artifactsWhere("retentionState", "retained")})
		},
		"GET /internal/environment-retention/candidates": func(*Request) Reply {
			return JSON(http.StatusOK, Object{"items": e.artifactsWhere("retentionState", "eligible"), "unreadableEnvironments": []string{"unreadable"}})
		},
		"POST /internal/environment-artifacts/{uid}/collected": func(r *Request) Reply {
			for _, artifact := range e.artifactsWhere("uid", r.PathValue("uid")) {
				artifact["retentionState"] = "collected"
			}
			return done
		},
	} {
		p.Runtimes.Handle(route, InternalKey, locked(&e.mu, answer))
	}
	p.IAM.Handle("GET /secrets/{id}/value", InternalKey, func(r *Request) Reply {
		if r.PathValue("id") != "dlsec_1" || r.URL.Query().Get("owner_uid") != "owner" {
			return Detail(http.StatusNotFound, "no such secret")
		}
		return JSON(http.StatusOK, Object{"value": e.BuildSecret})
	})
	p.IAM.Handle("GET /secrets/provider/{variant}/value", InternalKey, func(*Request) Reply {
		return JSON(http.StatusOK, Object{"value": base64.StdEncoding.EncodeToString([]byte(`{"PROVIDER_KEY":"` + e.ProviderSecret + `"}`))})
	})
	return e
}

func (e *Environments) ofBuild(route func(*Request, *EnvironmentBuild) Reply) Route {
	return func(r *Request) Reply {
		if at := slices.IndexFunc(e.builds, func(b *EnvironmentBuild) bool { return b.UID == r.PathValue("uid") }); at >= 0 {
			return route(r, e.builds[at])
		}
		return Detail(http.StatusNotFound, "no such build")
	}
}

func (e *Environments) ofVersion(route func(*Request, *EnvironmentVersion) Reply) Route {
	return func(r *Request) Reply {
		if v := e.versions[r.PathValue("uid")]; v != nil {
			return route(r, v)
		}
		return Detail(http.StatusNotFound, "no such version")
	}
}

func setBuildStatus(r *Request, b *EnvironmentBuild) Reply {
	var status BuildStatus
	if broken := r.Decode(&status, "status"); broken != nil {
		return broken
	}
	if b.ended() && b.Status != status.Status {
		return Detail(http.StatusConflict, "the build has ended")
	}
	b.BuildStatus = status
	return JSON(http.StatusOK, b)
}

func appendLog(r *Request, b *EnvironmentBuild) Reply {
	var body struct {
		Chunks []struct {
			Sequence int    `json:"sequence"`
			Text     string `json:"text"`
		} `json:"chunks"`
	}
	if broken := r.Decode(&body, "chunks"); broken != nil {
		return broken
	}
	for _, chunk := range body.Chunks {
		switch next := len(b.Chunks); {
		case len(body.Chunks) > 16 || len(chunk.Text) > 64<<10 || !utf8.ValidString(chunk.Text):
			return r.Violation("a call takes 16 chunks of 64 KiB")
		case chunk.Sequence < next: // a replay
		case chunk.Sequence > next || b.ended():
			return JSON(http.StatusConflict, Object{"code": "DL_ENV_CONFLICT", "nextSequence": next})
		default:
			b.Chunks = append(b.Chunks, chunk.Text)
		}
	}
	return JSON(http.StatusOK, Object{})
}

func moveVersion(r *Request, v *EnvironmentVersion) Reply {
	var move struct {
		From        string   `json:"from"`
		Status      string   `json:"status"`
		Unavailable []string `json:"unavailableVariants"`
	}
	switch broken := r.Decode(&move, "from", "status"); {
	case broken != nil:
		return broken
	case !slices.Contains(versionMoves[move.From], move.Status) || (move.Status == "resolved" && v.LockDigest == ""):
		return r.Violation("a version can't go from %s to %s", move.From, move.Status)
	case move.From != v.Status:
		return Detail(http.StatusConflict, "the version is "+v.Status)
	}
	v.Status, v.History, v.Unavailable = move.Status, append(v.History, move.Status), move.Unavailable
	return JSON(http.StatusOK, v)
}

func storeLock(r *Request, v *EnvironmentVersion) Reply {
	var lock EnvironmentVersion
	if broken := r.Decode(&lock, "lockText", "lockDigest"); broken != nil {
		return broken
	}
	if cmp.Or(v.LockDigest, lock.LockDigest) != lock.LockDigest {
		return Detail(http.StatusConflict, "the version has a lock")
	}
	v.LockText, v.LockDigest, v.ResolvedBases = lock.LockText, lock.LockDigest, lock.ResolvedBases
	return JSON(http.StatusOK, v)
}

func reportPackages(r *Request, v *EnvironmentVersion) Reply {
	var report struct {
		Packages map[string]string `json:"packages"`
	}
	if broken := r.Decode(&report, "packages"); broken != nil {
		return broken
	}
	for _, other := range v.PackageReport {
		if !maps.Equal(other, report.Packages) {
			return Detail(http.StatusConflict, "the variants disagree")
		}
	}
	v.PackageReport[r.PathValue("variant")] = report.Packages
	return JSON(http.StatusOK, v)
}

// listBuilds gives two to a page.
func (e *Environments) listBuilds(r *Request, v *EnvironmentVersion) Reply {
	builds := slices.DeleteFunc(slices.Clone(e.builds), func(b *EnvironmentBuild) bool { return b.VersionUID != v.UID })
	from, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
	page := Object{"items": builds[from:min(from+2, len(builds))]}
	if from+2 < len(builds) {
		page["nextCursor"] = strconv.Itoa(from + 2)
	}
	return JSON(http.StatusOK, page)
}

func (e *Environments) recordArtifact(r *Request) Reply {
	artifact := Object{"uid": "artifact-" + rand.Text(), "retentionState": "retained"}
	if broken := r.Decode(&artifact, "buildUid", "versionUid", "variant", "status", "lockDigest", "immutableReference"); broken != nil {
		return broken
	}
	if recorded := e.artifactsWhere("buildUid", artifact["buildUid"]); len(recorded) > 0 {
		return JSON(http.StatusOK, recorded[0])
	}
	e.artifacts = append(e.artifacts, artifact)
	return JSON(http.StatusCreated, artifact)
}

func (e *Environments) artifactsWhere(key string, value any) []Object {
	return slices.DeleteFunc(slices.Clone(e.artifacts), func(artifact Object) bool { return artifact[key] != value })
}

// AddVersion makes a draft with this spec, and returns its uid.
func (e *Environments) AddVersion(spec Object) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	v := &EnvironmentVersion{
		UID: "version-" + rand.Text(), OwnerUID: "owner", Status: "draft", Environment: Object{"kind": "Environment", "spec": spec},
		PackageReport: map[string]map[string]string{},
	}
	e.versions[v.UID] = v
	return v.UID
}

// AddBuild queues a build, and returns its uid.
func (e *Environments) AddBuild(b EnvironmentBuild) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	b.UID, b.OwnerUID, b.Status = "build-"+rand.Text(), "owner", cmp.Or(b.Status, "queued")
	e.builds = append(e.builds, &b)
	return b.UID
}

// AddArtifact records an artifact whose uid is also its id at the provider.
func (e *Environments) AddArtifact(uid, variant, reference, retentionState string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.artifacts = append(e.artifacts, Object{
		"uid": uid, "ownerUid": "owner", "variant": variant, "providerArtifactId": uid, "immutableReference": reference, "retentionState": retentionState,
	})
}

// Version is a version as it stands.
func (e *Environments) Version(uid string) EnvironmentVersion {
	e.mu.Lock()
	defer e.mu.Unlock()
	return *e.versions[uid]
}

// Build is a build as it stands.
func (e *Environments) Build(uid string) EnvironmentBuild {
	e.mu.Lock()
	defer e.mu.Unlock()
	return *e.builds[slices.IndexFunc(e.builds, func(b *EnvironmentBuild) bool { return b.UID == uid })]
}

// Artifacts is the artifacts whose key has the value.
func (e *Environments) Artifacts(key, value string) (found []Object) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, artifact := range e.artifactsWhere(key, value) {
		found = append(found, maps.Clone(artifact))
	}
	return found
}
