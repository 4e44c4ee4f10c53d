// Package builder is the protocol between the service and the program that builds environments, and the
// means to run that program. The service starts it once per operation, writes one Request to its standard
// input and reads one Response from its standard output. Standard error is the build's log.
package builder

import (
	"encoding/json"
	"slices"
)

// Protocol is the version of the protocol, sent in every request.
const Protocol = 1

// Operation is what a builder is asked to do. Any operation may be asked again after a crash.
type Operation string

// The operations, and the field of the Response that answers each.
const (
	Resolve   Operation = "resolve"    // Lock
	Build     Operation = "build"      // Artifact
	Attest    Operation = "attest"     // Attestation
	SmokeTest Operation = "smoke_test" // Validation
	Exists    Operation = "exists"     // Exists
	Delete    Operation = "delete"     // none
)

// Request is one operation and what it needs.
type Request struct {
	Protocol  int       `json:"protocol"`
	Operation Operation `json:"operation"`
	Variant   string    `json:"variant,omitempty"`
	Region    string    `json:"region,omitempty"`
	OwnerUID  string    `json:"owner_uid,omitempty"`

	EnvironmentUID string `json:"environment_uid,omitempty"`
	Version        int    `json:"version,omitempty"`
	BuildUID       string `json:"build_uid,omitempty"`
	SizeClass      string `json:"size_class,omitempty"`
	// Environment is the version's specification, as its author wrote it.
	Environment json.RawMessage `json:"environment,omitempty"`
	// Variants are those that Resolve must pin a base for.
	Variants     []string `json:"variants,omitempty"`
	LockText     string   `json:"lock_text,omitempty"`
	LockDigest   string   `json:"lock_digest,omitempty"`
	ResolvedBase string   `json:"resolved_base,omitempty"`

	Artifact *Artifact `json:"artifact,omitempty"`

	// Secrets are the build secrets by id, and Provider the owner's credentials at the variant's provider
	// by variable name. Their values are redacted from whatever the builder says.
	Secrets  map[string]string `json:"secrets,omitempty"`
	Provider map[string]string `json:"provider,omitempty"`
}

// Response holds an Error, or the field that answers the operation.
type Response struct {
	Error       *Error       `json:"error,omitempty"`
	Lock        *Lock        `json:"lock,omitempty"`
	Artifact    *Artifact    `json:"artifact,omitempty"`
	Attestation *Attestation `json:"attestation,omitempty"`
	Validation  *Validation  `json:"validation,omitempty"`
	Exists      *bool        `json:"exists,omitempty"`
}

// Lock pins everything that a version installs. Every variant builds from the same one.
type Lock struct {
	Text string `json:"text"`
	// Bases maps each variant to its base, pinned.
	Bases map[string]string `json:"bases,omitempty"`
}

// Artifact is what a build made.
type Artifact struct {
	// ImmutableReference names it by something that can't move, such as a digest.
	ImmutableReference string `json:"immutable_reference"`
	ProviderArtifactID string `json:"provider_artifact_id,omitempty"`
	ContractVersion    string `json:"contract_version,omitempty"`
	Architecture       string `json:"architecture,omitempty"`
	SizeBytes          int64  `json:"size_bytes,omitempty"`
}

// Attestation is the scan of an artifact and its signature. A builder that does neither leaves it empty.
type Attestation struct {
	ScanSummary   json.RawMessage `json:"scan_summary,omitempty"`
	SBOMRef       string          `json:"sbom_ref,omitempty"`
	ProvenanceRef string          `json:"provenance_ref,omitempty"`
	SignatureRef  string          `json:"signature_ref,omitempty"`
}

// Validation is the outcome of a smoke test.
type Validation struct {
	Checks []Check `json:"checks"`
	// Packages maps each installed package to its version. The variants of a version must agree on them.
	Packages map[string]string `json:"packages,omitempty"`
}

// Check is one check of a smoke test.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	// Advisory checks are recorded and never fail a build.
	Advisory bool   `json:"advisory,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

// The error codes of Datalayer's environments.
const (
	CodeBuildTimeout          = "DL_ENV_BUILD_TIMEOUT"
	CodeQuotaExceeded         = "DL_ENV_QUOTA_EXCEEDED"
	CodeArtifactMissing       = "DL_ENV_ARTIFACT_MISSING"
	CodeProviderError         = "DL_ENV_PROVIDER_ERROR"
	CodePackageNotFound       = "DL_ENV_PACKAGE_NOT_FOUND"
	CodeSecretUnavailable     = "DL_ENV_BUILD_SECRET_UNAVAILABLE"
	CodeSpecInvalid           = "DL_ENV_SPEC_INVALID"
	CodeCapabilityUnsupported = "DL_ENV_CAPABILITY_UNSUPPORTED"
	CodeResolveConflict       = "DL_ENV_RESOLVE_CONFLICT"
	CodeBuildFailed           = "DL_ENV_BUILD_FAILED"
	CodeSmokeTestFailed       = "DL_ENV_SMOKE_TEST_FAILED"
)

// Error is an operation that failed.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Retryable reports whether a build that failed with this code may succeed when its owner retries it.
func Retryable(code string) bool {
	return slices.Contains([]string{CodeBuildTimeout, CodeQuotaExceeded, CodeArtifactMissing, CodeProviderError}, code)
}

// missing names the field that an operation's answer must have and lacks.
func (r Response) missing(operation Operation) string {
	switch {
	case operation == Resolve && (r.Lock == nil || r.Lock.Text == ""):
		return "lock.text"
	case operation == Build && (r.Artifact == nil || r.Artifact.ImmutableReference == ""):
		return "artifact.immutable_reference"
	case operation == Attest && r.Attestation == nil:
		return "attestation"
	case operation == SmokeTest && (r.Validation == nil || len(r.Validation.Checks) == 0):
		return "validation.checks"
	case operation == Exists && r.Exists == nil:
		return "exists"
	default:
		return ""
	}
}
