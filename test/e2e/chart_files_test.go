package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/team"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAVersionThatYAMLReadsAsANumberIsRefused(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"image: {tag: 1.10}", "image: {tag: 20270102}", "env: {DATALAYER_DURABLE_APPLICATION_VERSION: 1.10}"} {
		output, err := helm(t, "template", "--values="+fileWith(t, values))
		assert.Error(t, err, values)
		assert.Regexp(t, "Error: .*put it in quotes", output)
	}
	for set, tag := range map[string]string{"--values=" + fileWith(t, `image: {tag: "1.10"}`): "1.10", "image.tag=1.10": "1.10", "image.tag=20270102": "20270102"} {
		assert.Equal(t, "datalayer/durable:"+tag, podOf(render(t, set), "agent").at("containers.0.image").text())
	}
}

func TestTheImageIsBasedOnADebianThatIsStillKept(t *testing.T) {
	t.Parallel()
	dockerfile, err := os.ReadFile("../../deploy/Dockerfile")
	require.NoError(t, err)
	assert.Regexp(t, `distroless/static-debian1[3-9]:`, string(dockerfile))
}

// mountConfigMaps writes a pod's ConfigMaps as the kubelet does, each file behind a link, and points e at them.
func mountConfigMaps(t *testing.T, manifests map[string]node, pod node, e env) {
	root := t.TempDir()
	for _, volume := range pod.at("volumes").items() {
		for _, mount := range pod.at("containers.0.volumeMounts").items() {
			name, path := volume.at("configMap.name").text(), mount.at("mountPath").text()
			if name == "" || mount.at("name") != volume.at("name") {
				continue
			}
			require.NoError(t, os.MkdirAll(filepath.Join(root, path, "..data"), 0o700))
			for file, content := range manifests["ConfigMap/"+name].at("data").value.(map[string]any) {
				require.NoError(t, os.WriteFile(filepath.Join(root, path, "..data", file), []byte(content.(string)), 0o600))
				require.NoError(t, os.Symlink(filepath.Join("..data", file), filepath.Join(root, path, file)))
			}
			for variable, value := range e {
				if strings.HasPrefix(value, path) {
					e[variable] = root + value
				}
			}
		}
	}
}

func TestTheChartCarriesWhatACutOverNeeds(t *testing.T) {
	t.Parallel()
	p := standin.Start(t)
	p.IAM.Handle("GET /whoami", standin.Anyone, func(*standin.Request) standin.Reply {
		return standin.Success("profile", standin.Object{"uid": "root", "roles": []string{"platform_admin"}})
	})
	sets := []string{
		"adminTokens=true", "env.DATALAYER_IAM_URL=" + p.IAM.URL, "workerNetworks={10.0.0.0/8,192.168.1.1}",
		"--set-file=teams.review=" + fileWith(t, "id: review\nexecution_mode: parallel\nsupervisor: {ref: lead}\nagents: [{id: ana}]\n"),
		"--values=" + fileWith(t, "teams: {crew: {id: crew, execution_mode: parallel, supervisor: {ref: lead}, agents: [{id: bob}]}}"),
		"--set-file=solrFields=" + fileWith(t, `{"tasks": {"fields": {"status": "state_s"}}}`),
	}
	before := render(t, sets...)
	manifests := render(t, append(sets, "--set-file=names="+fileWith(t, `{"*": {"arguments": {"debug": null, "action": "tool"}}}`))...)
	const annotations = "spec.template.metadata.annotations"
	assert.NotEqual(t, before["Deployment/datalayer-durable-agent"].at(annotations), manifests["Deployment/datalayer-durable-agent"].at(annotations))

	pod := podOf(manifests, "approval")
	e, _ := kubelet(t, pod, map[string]env{"datalayer-durable-dbos": {"DBOS_DATABASE_URL": "unused"}})
	mountConfigMaps(t, manifests, pod, e)
	assert.Equal(t, "10.0.0.0/8,192.168.1.1", e["DATALAYER_DURABLE_WORKER_NETWORKS"])
	assert.FileExists(t, e["DATALAYER_SOLR_FIELDS_FILE"])
	teams, err := team.Load(os.DirFS(e["DATALAYER_DURABLE_TEAMS_DIR"]))
	require.NoError(t, err)
	assert.Len(t, teams, 2)

	e = e.with(inMemory()).with(env{"DATALAYER_DURABLE_METRICS_PORT": "0", "DATALAYER_DURABLE_DATABASE_URL": "", "DATALAYER_MCP_SERVER_API_KEY": ""})
	administrator := listening(launch(t, e, "server")).as("Authorization", "Bearer a-token")
	assert.Equal(t, http.StatusOK, administrator.status(http.MethodGet, "/v1/operations", ""))
	run := administrator.start(`{"workflow": "ApprovalWorkflow", "task_uid": "tsk_1", "arguments": {"action": "deploy", "debug": true}}`)
	assert.JSONEq(t, `{"tool": "deploy"}`, string(run.Arguments))
}

func TestTheChartRefusesAValueThatItWouldNotRead(t *testing.T) {
	t.Parallel()
	for values, name := range map[string]string{
		"adminToken: true": "adminToken", "database: {dbosdraining: true}": "dbosdraining", "solrfields: x": "solrfields",
		"queues: {notebook: {slot: 3}}": "slot", `hold: "false"`: "hold",
	} {
		output, err := helm(t, "template", "--values="+fileWith(t, values))
		if assert.Error(t, err, values) {
			assert.Regexp(t, "(?s)Error: .*"+name, output)
		}
	}
}
