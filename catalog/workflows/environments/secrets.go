package environments

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

const secretsKeySetting = "DATALAYER_DURABLE_IAM_API_KEY"

// RequireSecrets is nil if owners' secrets can be read, and otherwise names the setting.
func RequireSecrets(p *platform.Platform) error {
	return catalog.RequireSetting(p.Settings.IAMSecretsAPIKey, secretsKeySetting, "build secrets and managed providers")
}

// buildSecrets fetches the secrets that a version names, for one operation of the builder.
func (s steps) buildSecrets(ctx context.Context, v version) (map[string]string, error) {
	secrets := map[string]string{}
	for _, id := range v.specList("buildSecrets.#.id") {
		value, err := s.secret(ctx, rest.Path("/secrets/%s/value", id), v.OwnerUID, "build secret "+id)
		if err != nil {
			return nil, err
		}
		secrets[id] = value
	}
	return secrets, nil
}

// providerCredentials fetches the owner's account at a managed provider. It never answers with none, since
// the builder would then use the worker's own, and put one owner's artifact in another's account.
func (s steps) providerCredentials(ctx context.Context, variant, ownerUID string) (variables map[string]string, err error) {
	if variant == "" || variant == ownVariant {
		return nil, nil
	}
	what := "the owner's " + variant + " credentials"
	value, err := s.secret(ctx, rest.Path("/secrets/provider/%s/value", variant), ownerUID, what)
	if err != nil {
		return nil, err
	}
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
		value = string(decoded)
	}
	if json.Unmarshal([]byte(value), &variables) != nil || len(variables) == 0 {
		return nil, catalog.Refusal(builder.CodeSecretUnavailable, "%s are not a JSON object of variables", what)
	}
	return variables, nil
}

func (s steps) secret(ctx context.Context, path, ownerUID, what string) (string, error) {
	iam := s.platform.IAM.Service
	if iam.Key = s.platform.Settings.IAMSecretsAPIKey; iam.Key == "" {
		return "", catalog.Refusal(builder.CodeSecretUnavailable, "%s can't be read: %s is not set", what, secretsKeySetting)
	}
	var answer struct {
		Value string `json:"value"`
	}
	err := iam.Do(ctx, rest.Request{Method: http.MethodGet, Path: path, Query: url.Values{"owner_uid": {ownerUID}}}, &answer)
	if catalog.IsFinal(err) {
		return "", catalog.Refusal(builder.CodeSecretUnavailable, "%s can't be read: %v", what, err)
	}
	return answer.Value, err
}
