package platform

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// The values of Settings.Projection.
const (
	ProjectionSolr = "solr"
	ProjectionNone = "none"
)

// Settings says where the platform's services are. A service's URL may be given with or without its /api/... prefix.
type Settings struct {
	RuntimesURL    string      `env:"DATALAYER_RUNTIMES_URL"`
	RuntimesAPIKey rest.Secret `env:"DATALAYER_RUNTIMES_API_KEY"`
	// RuntimesInternalAPIKey opens Runtimes' /internal routes.
	RuntimesInternalAPIKey rest.Secret `env:"DATALAYER_DURABLE_RUNTIMES_API_KEY"`
	IAMURL                 string      `env:"DATALAYER_IAM_URL"`
	IAMAPIKey              rest.Secret `env:"DATALAYER_IAM_API_KEY"`
	// IAMSecretsAPIKey opens IAM's /secrets routes.
	IAMSecretsAPIKey rest.Secret `env:"DATALAYER_DURABLE_IAM_API_KEY"`
	SpacerURL        string      `env:"DATALAYER_SPACER_URL"`
	ContentsURL      string      `env:"DATALAYER_CONTENTS_URL"`
	ContentsAPIKey   rest.Secret `env:"DATALAYER_CONTENTS_API_KEY"`
	AIAgentsURL      string      `env:"DATALAYER_AI_AGENTS_URL"`
	AIAgentsAPIKey   rest.Secret `env:"DATALAYER_AI_AGENTS_API_KEY"`
	AIInferenceURL   string      `env:"DATALAYER_AI_INFERENCE_URL"`
	SchedulerURL     string      `env:"DATALAYER_SCHEDULER_URL"`

	// Projection is solr, the default, or none to run without Solr.
	Projection    string      `env:"DATALAYER_DURABLE_PROJECTION"`
	SolrZooKeeper string      `env:"DATALAYER_SOLR_ZK_HOST"`
	SolrURL       string      `env:"DATALAYER_SOLR_URL"`
	SolrUsername  string      `env:"DATALAYER_SOLR_USERNAME"`
	SolrPassword  rest.Secret `env:"DATALAYER_SOLR_PASSWORD"`
	// SolrFieldsFile replaces names in the embedded mapping.
	SolrFieldsFile string `env:"DATALAYER_SOLR_FIELDS_FILE"`

	// JupyterURL, when set, is where every notebook run executes, in place of a runtime. It may carry ?token=.
	JupyterURL rest.Secret `env:"DATALAYER_DURABLE_JUPYTER_URL"`

	// CallTimeout bounds any one call. The default is 30 seconds.
	CallTimeout catalog.Seconds `env:"DATALAYER_DURABLE_CALL_TIMEOUT"`
	// Tick is how often a step looks at something that it watches. The default is 2 seconds; tests shorten it.
	Tick time.Duration
	// Engine is the engine's name as the gateway knows it: dbos, temporal or none.
	Engine string
}

// BaseURL checks a URL setting, and returns it ending in prefix. An empty setting stays empty.
func BaseURL(setting, value, prefix string) (string, error) {
	value = strings.TrimSpace(value)
	if value == "" {
		return "", nil
	}
	parsed, err := url.Parse(value)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", fmt.Errorf("%s must be a URL that starts with http:// or https://", setting)
	}
	if parsed.RawQuery != "" || parsed.Fragment != "" {
		return "", fmt.Errorf("%s must be a base URL, with no ? or # part", setting)
	}
	base := strings.TrimRight(parsed.String(), "/?#")
	for known := prefix; known != ""; known = known[:strings.LastIndex(known, "/")] {
		if strings.HasSuffix(strings.TrimRight(parsed.Path, "/"), known) {
			return strings.TrimSuffix(base, known) + prefix, nil
		}
	}
	return base + prefix, nil
}

func (s Settings) solrConfig() (solr.Config, error) {
	mapping, err := solr.LoadMapping(strings.TrimSpace(s.SolrFieldsFile))
	if err != nil {
		return solr.Config{}, fmt.Errorf("DATALAYER_SOLR_FIELDS_FILE: %w", err)
	}
	config := solr.Config{Mapping: mapping}
	switch strings.ToLower(strings.TrimSpace(s.Projection)) {
	case ProjectionNone:
		return config, nil
	case ProjectionSolr, "":
	default:
		return config, fmt.Errorf("DATALAYER_DURABLE_PROJECTION is %q, and must be solr or none", s.Projection)
	}
	config.ZooKeeper = strings.TrimSpace(s.SolrZooKeeper)
	config.Username, config.Password = strings.TrimSpace(s.SolrUsername), s.SolrPassword
	if config.URL, err = BaseURL("DATALAYER_SOLR_URL", s.SolrURL, "/solr"); err != nil {
		return config, err
	}
	if config.URL == "" && config.ZooKeeper == "" {
		return config, errors.New("tasks are projected into Solr: set " + solr.Settings +
			", or DATALAYER_DURABLE_PROJECTION=none to run without it")
	}
	if strings.Contains(config.ZooKeeper, "://") {
		return config, errors.New("DATALAYER_SOLR_ZK_HOST must be host:port[,host:port][/chroot]; a URL goes in DATALAYER_SOLR_URL")
	}
	return config, nil
}
