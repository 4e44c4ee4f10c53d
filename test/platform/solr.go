package platform

import (
	"archive/zip"
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// SolrRoute is the route of [Platform.Solr], for Answer and Intercept.
const SolrRoute = "/{path...}"

// Solr's embedded ZooKeeper listens this far above Solr, and its stop port as far below.
const solrPortOffset = 1000

//go:embed solrconfig
var solrConfig embed.FS

// SolrCloud is a real Solr with every collection of the embedded mapping. Tests share it, so each uses ids of its own.
type SolrCloud struct {
	// URL ends in /solr.
	URL       string
	ZooKeeper string
}

var sharedSolr = sync.OnceValues(startSolr)

// RealSolr starts the test binary's Solr on first use.
func RealSolr(t testing.TB) SolrCloud {
	t.Helper()
	FindProgram(t, "solr", "apache-solr")
	cloud, err := sharedSolr()
	require.NoError(t, err)
	return cloud
}

// UseSolr makes Settings name the real Solr, through a proxy where the test can cause an outage.
func (p *Platform) UseSolr() {
	p.T.Helper()
	cloud := RealSolr(p.T)
	if p.Solr != nil {
		return
	}
	p.Solr = p.NewService("solr", "/solr")
	p.Solr.Handle(SolrRoute, Anyone, func(r *Request) Reply { return proxy(cloud.URL+"/"+r.PathValue("path"), "") })
}

// proxy passes a request on to target, with its own query and the given Authorization.
func proxy(target, authorization string) Reply {
	return &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0), // callers that go away are what many tests are about
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, _ = url.Parse(target + "?" + r.In.URL.RawQuery)
			r.Out.Host = ""
			r.Out.Header.Set("Authorization", authorization)
		},
	}
}

func startSolr() (SolrCloud, error) {
	port := FreePort(solrPortOffset, -solrPortOffset)
	cloud := SolrCloud{URL: fmt.Sprintf("http://127.0.0.1:%d/solr", port), ZooKeeper: fmt.Sprintf("127.0.0.1:%d", port+solrPortOffset)}
	_, err := StartProgram(func(dir string) *exec.Cmd {
		cmd := exec.Command("solr", "start", "-f", "--force", "-p", strconv.Itoa(port), "--host", "127.0.0.1", "--solr-home", dir, "-m", "512m")
		cmd.Env = append(os.Environ(), "SOLR_LOGS_DIR="+dir, "SOLR_PID_DIR="+dir, "SOLR_LOG_LEVEL=WARN",
			"SOLR_SECURITY_MANAGER_ENABLED=false", "GC_TUNE=-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
		// A conda Solr comes with the Java that it needs.
		if java := filepath.Join(filepath.Dir(cmd.Path), "..", "lib", "jvm"); exists(filepath.Join(java, "bin", "java")) {
			cmd.Env = append(cmd.Env, "JAVA_HOME="+java)
		}
		return cmd
	}, cloud.uploadConfig)
	if err != nil {
		return cloud, err
	}
	mapping, err := solr.LoadMapping("")
	made := map[string]bool{}
	for _, section := range mapping {
		if err == nil && !made[section.Collection] {
			made[section.Collection] = true
			err = cloud.create(context.Background(), section.Collection, 1)
		}
	}
	return cloud, err
}

func (c SolrCloud) create(ctx context.Context, name string, shards int) error {
	return c.post(ctx, fmt.Sprintf("/admin/collections?action=CREATE&collection.configName=platform&numShards=%d&name=%s", shards, name), nil)
}

// NewCollection makes a collection for one test, and returns its name.
func (c SolrCloud) NewCollection(t testing.TB, name string, shards int) string {
	t.Helper()
	require.NoError(t, c.create(t.Context(), name, shards))
	return name
}

// Add writes documents under their stored names, as another service would, and lets queries see them.
func (c SolrCloud) Add(t testing.TB, collection string, docs ...Object) {
	t.Helper()
	body, err := json.Marshal(append([]Object{}, docs...))
	require.NoError(t, err)
	require.NoError(t, c.post(t.Context(), "/"+collection+"/update?softCommit=true", bytes.NewReader(body)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (c SolrCloud) uploadConfig(ctx context.Context) error {
	files, err := fs.Sub(solrConfig, "solrconfig")
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	if err := writer.AddFS(files); err != nil {
		return err
	}
	if err := writer.Close(); err != nil {
		return err
	}
	return c.post(ctx, "/admin/configs?action=UPLOAD&overwrite=true&name=platform", &archive)
}

func (c SolrCloud) post(ctx context.Context, path string, body io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	if strings.Contains(path, "/update") {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %s", path, resp.Status, answer)
	}
	return nil
}
