package platform_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

func TestAServicesURLMayBeGivenWithOrWithoutItsPrefix(t *testing.T) {
	t.Parallel()
	for _, given := range []string{
		"https://api/base", " HTTPS://api/base/\n", "https://api/base/api", "https://api/base/api/iam/", "https://api/base/api/iam/v1",
	} {
		p, err := platform.New(platform.Settings{IAMURL: given, Projection: " None "}, nil)
		require.NoError(t, err)
		assert.Equal(t, "https://api/base/api/iam/v1", p.IAM.URL, given)
	}
	base, err := platform.BaseURL("X", "http://solr", "/solr")
	require.NoError(t, err)
	assert.Equal(t, "http://solr/solr", base)
}

func TestJupytersURLIsReadAsItPrintsIt(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"", "/", "/lab", "/tree/", "/lab/tree/a.ipynb"} {
		p, err := platform.New(platform.Settings{JupyterURL: rest.Secret("http://host:1/user/me" + path + "?token=abc"), Projection: "none"}, nil)
		require.NoError(t, err)
		assert.Equal(t, "http://host:1/user/me", p.Jupyter.URL, path)
		assert.Equal(t, rest.Secret("abc"), p.Jupyter.Key)
	}
}

func TestAWrongSettingIsNamed(t *testing.T) {
	t.Parallel()
	mapping := func(content string) platform.Settings {
		file := filepath.Join(t.TempDir(), "fields.json")
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		return platform.Settings{Projection: "none", SolrFieldsFile: file}
	}
	for message, settings := range map[string]platform.Settings{
		"DATALAYER_DURABLE_PROJECTION=none": {},
		"must be solr or none":              {Projection: "off"},
		"a URL goes in DATALAYER_SOLR_URL":  {SolrZooKeeper: "http://solr:8983"},
		"DATALAYER_SPACER_URL must be":      {Projection: "none", SpacerURL: "user:hunter2@spacer"},
		"DATALAYER_DURABLE_JUPYTER_URL":     {Projection: "none", JupyterURL: "localhost:8888/?token=hunter2"},
		`no section "task"`:                 mapping(`{"task": {}}`),
		`no field "state"`:                  mapping(`{"tasks": {"fields": {"state": "state_s"}}}`),
		"is not a Solr field name":          mapping(`{"tasks": {"fields": {"status": "a:b"}}}`),
		`both stored as "tool_s"`:           mapping(`{"tasks": {"fields": {"status": "tool_s"}}}`),
		`"feilds" is not a known key`:       mapping(`{"tasks": {"feilds": {}}}`),
	} {
		_, err := platform.New(settings, nil)
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
