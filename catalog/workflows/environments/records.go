package environments

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

// ownVariant is the one that Datalayer builds and bills for. The other providers bill the owner themselves.
const ownVariant = "datalayer"

const (
	buildRunning   = "running"
	buildSucceeded = "succeeded"
	buildFailed    = "failed"
	buildCancelled = "cancelled"
)

// build is one version on one variant and region.
type build struct {
	UID        string `json:"uid"`
	VersionUID string `json:"versionUid"`
	OwnerUID   string `json:"ownerUid"`
	Variant    string `json:"variant"`
	Region     string `json:"region,omitempty"`
	Status     string `json:"status"`
	// Force bypasses the cache.
	Force bool `json:"force,omitempty"`
}

func (b build) ended() bool {
	return slices.Contains([]string{buildSucceeded, buildFailed, buildCancelled}, b.Status)
}

func openBuilds(builds []build) []build { return slices.DeleteFunc(slices.Clone(builds), build.ended) }

// buildStatus is what a build's record is told.
type buildStatus struct {
	Status      string `json:"status"`
	ErrorCode   string `json:"errorCode,omitempty"`
	ErrorDetail string `json:"errorDetail,omitempty"`
	Retryable   bool   `json:"retryable,omitempty"`
	CacheHit    bool   `json:"cacheHit,omitempty"`
}

type version struct {
	UID            string       `json:"uid"`
	EnvironmentUID string       `json:"environmentUid"`
	OwnerUID       string       `json:"ownerUid"`
	Number         int          `json:"version"`
	Status         versionState `json:"status"`
	// Environment is the whole environments.datalayer.io/v1alpha1 document.
	Environment json.RawMessage `json:"environment"`
	lock
	// PackageReport holds each variant's package versions.
	PackageReport map[string]map[string]string `json:"packageReport"`
}

type lock struct {
	LockText      string            `json:"lockText"`
	LockDigest    string            `json:"lockDigest"`
	ResolvedBases map[string]string `json:"resolvedBases"`
}

type variantSet struct{ Required, Optional []string }

func (v version) spec(path string) gjson.Result { return gjson.GetBytes(v.Environment, "spec."+path) }

func (v version) specList(path string) (items []string) {
	for _, item := range v.spec(path).Array() {
		items = append(items, item.String())
	}
	return items
}

func (v version) variants() variantSet {
	set := variantSet{v.specList("compatibility.variants.required"), v.specList("compatibility.variants.optional")}
	if len(set.Required) == 0 {
		set.Required = []string{ownVariant}
	}
	return set
}

// request describes the version to the builder.
func (v version) request(operation builder.Operation) builder.Request {
	return builder.Request{
		Operation: operation, EnvironmentUID: v.EnvironmentUID, Version: v.Number, OwnerUID: v.OwnerUID,
		Environment: v.Environment, SizeClass: v.spec("resources.sizeClass").String(), LockText: v.LockText, LockDigest: v.LockDigest,
	}
}

// cacheKey is the same for two builds that would make the same artifact.
func (v version) cacheKey(b build) string {
	canonicalSpec := v.spec(`@pretty:{"sortKeys":true}|@ugly`).Raw
	return digest(fmt.Sprintf("%q", []string{canonicalSpec, v.LockDigest, v.ResolvedBases[b.Variant], b.Variant, b.Region}))
}

func digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

type artifact struct {
	UID                string `json:"uid,omitempty"`
	BuildUID           string `json:"buildUid,omitempty"`
	VersionUID         string `json:"versionUid,omitempty"`
	OwnerUID           string `json:"ownerUid,omitempty"`
	Variant            string `json:"variant"`
	Region             string `json:"region,omitempty"`
	Status             string `json:"status,omitempty"`
	LockDigest         string `json:"lockDigest,omitempty"`
	CacheKey           string `json:"cacheKey,omitempty"`
	ImmutableReference string `json:"immutableReference"`
	ProviderArtifactID string `json:"providerArtifactId,omitempty"`
	ContractVersion    string `json:"contractVersion,omitempty"`
	Architecture       string `json:"architecture,omitempty"`
	SizeBytes          int64  `json:"sizeBytes,omitempty"`

	ScanSummary   json.RawMessage `json:"scanSummary,omitempty"`
	SBOMRef       string          `json:"sbomRef,omitempty"`
	ProvenanceRef string          `json:"provenanceRef,omitempty"`
	SignatureRef  string          `json:"signatureRef,omitempty"`
}

const (
	artifactReady  = "ready"
	artifactFailed = "failed"
)

func (a artifact) built() *builder.Artifact {
	return &builder.Artifact{
		ImmutableReference: a.ImmutableReference, ProviderArtifactID: a.ProviderArtifactID,
		ContractVersion: a.ContractVersion, Architecture: a.Architecture, SizeBytes: a.SizeBytes,
	}
}

func (a artifact) request(operation builder.Operation) builder.Request {
	return builder.Request{Operation: operation, Variant: a.Variant, Region: a.Region, OwnerUID: a.OwnerUID, Artifact: a.built()}
}
