package e2e

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/platform"
)

const chart = "../../deploy/helm/datalayer-durable"

func helm(t *testing.T, command string, sets ...string) (string, error) {
	args := append(strings.Fields(command), chart)
	for _, set := range sets {
		if strings.HasPrefix(set, "--") {
			args = append(args, set)
		} else {
			args = append(args, "--set", set)
		}
	}
	output, err := exec.Command(platform.FindProgram(t, "helm", "kubernetes-helm"), args...).CombinedOutput()
	return string(output), err
}

// node is part of a rendered manifest.
type node struct{ value any }

// at follows a path of keys and indexes, separated by dots.
func (n node) at(path string) node {
	for key := range strings.SplitSeq(path, ".") {
		if index, err := strconv.Atoi(key); err == nil {
			n = n.items()[index]
		} else {
			fields, _ := n.value.(map[string]any)
			n = node{fields[key]}
		}
	}
	return n
}

func (n node) items() (items []node) {
	list, _ := n.value.([]any)
	for _, item := range list {
		items = append(items, node{item})
	}
	return items
}

func (n node) text() string {
	text, _ := n.value.(string)
	return text
}

// render returns the chart's manifests by kind and name, such as "Service/datalayer-durable-svc".
func render(t *testing.T, sets ...string) map[string]node {
	output, err := helm(t, "template", sets...)
	require.NoError(t, err, output)
	manifests := map[string]node{}
	for decoder := yaml.NewDecoder(strings.NewReader(output)); ; {
		var manifest node
		err := decoder.Decode(&manifest.value)
		if errors.Is(err, io.EOF) {
			return manifests
		}
		require.NoError(t, err)
		manifests[manifest.at("kind").text()+"/"+manifest.at("metadata.name").text()] = manifest
	}
}

func podOf(manifests map[string]node, queue string) node {
	return manifests["Deployment/datalayer-durable-"+queue].at("spec.template.spec")
}

// kubelet gives a pod its environment and its files, from secrets by name. mounted is where the keys are.
func kubelet(t *testing.T, pod node, secrets map[string]env) (e env, mounted string) {
	mounted = t.TempDir()
	for _, source := range pod.at("volumes.1.projected.sources").items() {
		for key, value := range secrets[source.at("secret.name").text()] {
			require.NoError(t, os.WriteFile(filepath.Join(mounted, key), []byte(value), 0o600))
		}
	}
	require.Equal(t, pod.at("volumes.1.name"), pod.at("containers.0.volumeMounts.0.name"))
	e = env{}
	for _, variable := range pod.at("containers.0.env").items() {
		name, secret := variable.at("name").text(), variable.at("valueFrom.secretKeyRef")
		require.NotContains(t, e, name)
		switch value, found := secrets[secret.at("name").text()][secret.at("key").text()]; {
		case found:
			e[name] = value
		case secret.value != nil:
			require.Equal(t, true, secret.at("optional").value, "the pod can't start without %s", name)
		case variable.at("valueFrom.fieldRef.fieldPath").text() == "metadata.name":
			e[name] = "pod-1"
		default:
			require.IsType(t, "", variable.at("value").value, name)
			e[name] = strings.Replace(variable.at("value").text(), pod.at("containers.0.volumeMounts.0.mountPath").text(), mounted, 1)
		}
	}
	return e, mounted
}

var everything = []string{"ingress.host=durable.example", "metrics.podMonitor=true", "metrics.alerts=true", "metrics.labels.release=prometheus"}

func TestTheChartLints(t *testing.T) {
	t.Parallel()
	for _, sets := range [][]string{nil, everything, {"engine=temporal", "temporal.address=temporal:7233"}} {
		output, err := helm(t, "lint --strict", sets...)
		assert.NoError(t, err, output)
	}
}

func TestEveryQueueHasADeploymentThatFitsItsDrainAndTheDatabase(t *testing.T) {
	t.Parallel()
	manifests := render(t)
	wanted := []string{"PodDisruptionBudget/datalayer-durable", "Service/datalayer-durable-svc"}
	connections := 0
	for queue := range workflows.Queues() {
		name, pod := "Deployment/datalayer-durable-"+queue, podOf(manifests, queue)
		wanted = append(wanted, name)
		require.Contains(t, manifests, name)
		e, _ := kubelet(t, pod, map[string]env{"datalayer-durable-dbos": {"DBOS_DATABASE_URL": "url"}})
		assert.Equal(t, queue, e["DATALAYER_DURABLE_QUEUES"])
		assert.Greater(t, pod.at("terminationGracePeriodSeconds").value, decoded[int](t, e["DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS"]))
		for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
			assert.Equal(t, 5, pod.at("containers.0."+probe+".timeoutSeconds").value)
		}
		assert.Subset(t, manifests[name].at("spec.template.metadata.labels").value, manifests["Service/datalayer-durable-svc"].at("spec.selector").value)
		connections += 2 * manifests[name].at("spec.replicas").value.(int) * (decoded[int](t, e["DATALAYER_DURABLE_POOL_SIZE"]) + 3)
	}
	assert.ElementsMatch(t, wanted, slices.Collect(maps.Keys(manifests)))
	assert.LessOrEqual(t, connections, 97)
}

func TestOnlyTheAPIIsExposedAndOnlyOverTLS(t *testing.T) {
	t.Parallel()
	manifests := render(t, everything...)
	assert.Equal(t, []any{map[string]any{"name": "api", "port": 4406, "targetPort": "api"}}, manifests["Service/datalayer-durable-svc"].at("spec.ports").value)
	ingress := manifests["Ingress/datalayer-durable"].at("spec")
	require.Len(t, ingress.at("rules.0.http.paths").items(), 1)
	assert.Equal(t, wire.Prefix, ingress.at("rules.0.http.paths.0.path").text())
	assert.Equal(t, "datalayer-durable-svc", ingress.at("rules.0.http.paths.0.backend.service.name").text())
	assert.Equal(t, "durable.example", ingress.at("tls.0.hosts.0").text())
}

func TestTheChartRefusesValuesThatWouldFailLater(t *testing.T) {
	t.Parallel()
	for set, message := range map[string]string{
		"queues.notebook.replicas=2": "108 connections", "engine=temporal": "temporal.address", "engine=none": "must be postgres",
		"adminTokens=true": "DATALAYER_IAM_URL", "names.a=b": "--set-file",
	} {
		output, err := helm(t, "template", set)
		require.Error(t, err, set)
		assert.Contains(t, output, message)
	}
	assert.NotContains(t, render(t, "queues.notebook.replicas=2", "queues.evals=null"), "Deployment/datalayer-durable-evals")
}

func TestTheChartSetsOnlyDocumentedSettings(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	for _, sets := range [][]string{
		{"queues.agent.slots=3"}, {"engine=temporal", "temporal.address=temporal:7233", "temporal.tls=true", "temporal.apiKeySecret=temporal"},
	} {
		for _, variable := range podOf(render(t, sets...), "agent").at("containers.0.env").items() {
			name := strings.TrimSuffix(variable.at("name").text(), "_FILE")
			assert.True(t, strings.Contains(string(manual), "`"+name+"`"), name)
		}
	}
}

func TestTheBinaryRunsInTheEnvironmentThatTheChartRenders(t *testing.T) {
	t.Parallel()
	// The values change only what is not here: Solr, fixed ports, and a database to itself.
	pod := podOf(render(t, "env.DATALAYER_DURABLE_PROJECTION=none", "env.DATALAYER_SOLR_ZK_HOST=", "env.DATALAYER_DURABLE_SCHEMA="+pgtest.Schema(t),
		"env.DATALAYER_DURABLE_BIND=127.0.0.1", "port=0", "env.DATALAYER_DURABLE_ADMIN_PORT=0", "env.DATALAYER_DURABLE_METRICS_PORT=0"), "approval")
	e, mounted := kubelet(t, pod, map[string]env{
		"datalayer-durable-dbos":   {"DBOS_DATABASE_URL": pgtest.URL(t)},
		"datalayer-durable-secret": {"DATALAYER_MCP_SERVER_API_KEY": gatewayKey},
		"datalayer-durable":        {"DATALAYER_OPERATOR_API_KEY": "operator-key"},
	})
	container := pod.at("containers.0")
	require.Equal(t, []any{"serve"}, container.at("args").value)
	s := serve(t, e)
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		s.fetch(strings.TrimSuffix(s.url, wire.Prefix) + container.at(probe+".httpGet.path").text())
	}
	s.start(approvalOf("tsk_1"))
	s.approve("tsk_1")
	s.requireApproved("tsk_1")

	executors := s.as("X-API-Key", "operator-key").operations().Executors
	require.Len(t, executors, 1)
	assert.Equal(t, "pod-1", executors[0].Name)
	assert.Equal(t, []string{"approval"}, executors[0].Queues)
	metadata, err := helm(t, "show chart")
	require.NoError(t, err)
	assert.Contains(t, metadata, "appVersion: "+executors[0].ApplicationVersion+"\n")

	require.NoError(t, os.WriteFile(filepath.Join(mounted, "DATALAYER_MCP_SERVER_API_KEY"), []byte("rotated\n"), 0o600))
	assert.Equal(t, http.StatusUnauthorized, s.status(http.MethodGet, "/v1/operations", ""))
	assert.Equal(t, http.StatusOK, s.as("X-API-Key", "rotated").status(http.MethodGet, "/v1/operations", ""))
}

func TestTheAlertsNameMetricsAndLabelsThatAreExported(t *testing.T) {
	t.Parallel()
	rules := render(t, everything...)["PrometheusRule/datalayer-durable"].at("spec.groups.0.rules").items()
	s := serve(t, inMemory())
	s.start(approvalOf("tsk_1"))
	s.await("tsk_1", wire.Waiting)
	exported, catalog := s.metrics(), s.operations().Catalog

	var alerts []string
	for _, rule := range rules {
		alerts = append(alerts, rule.at("alert").text())
		expression := rule.at("expr").text()
		var labels []string
		for _, list := range regexp.MustCompile(`by \((.*?)\)|(\w+)="`).FindAllStringSubmatch(expression, -1) {
			labels = append(labels, strings.Split(list[1]+list[2], ", ")...)
		}
		// A metric is a name with an underscore that is not a function's.
		names := regexp.MustCompile(`(\w+_\w+)[^(\w]`).FindAllStringSubmatch(expression, -1)
		require.NotEmpty(t, names, expression)
		for _, name := range names {
			series := regexp.MustCompile(`(?m)^` + name[1] + `\{.*`).FindString(exported)
			require.NotEmpty(t, series, "%s is not exported", name[1])
			for _, label := range labels {
				assert.Regexp(t, `[{,]`+label+`="`, series)
			}
		}
		if named := regexp.MustCompile(`workflow="(\w+)", step="(\w+)"`).FindStringSubmatch(expression); named != nil {
			assert.True(t, slices.ContainsFunc(catalog, func(w wire.Workflow) bool { return w.Name == named[1] && slices.Contains(w.Steps, named[2]) }), named[0])
		}
	}
	assert.Equal(t, []string{"DurableQueueWaiting", "DurableStepSlow", "DurableRecovering", "DurableRunsFailing", "DurableRunsStalled", "DurableNoRuns", "SandboxLaunchSlow"}, alerts)
}
