package catalog_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/approval"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// The scenarios make the same search after their crashes and cancels. This one adds the ways in which a secret is
// most likely to slip in: printed by a cell, repeated in an error, or sent as an argument that nobody asked for.
func TestNoSecretIsStoredOrLogged(t *testing.T) {
	t.Parallel()
	c := newLibraryCluster(rig.Postgres(t))
	var secrets []string
	var logs strings.Builder
	try := func(name string, test func(s *stage)) {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, c)
			test(s)
			secrets = append(secrets, s.Platform.Secrets()...)
			logs.WriteString(s.logs.String())
		})
	}
	for _, prepare := range []scenario{approvalScenario, sandboxScenario, notebookScenario, contentsScenario, agentScenario, scheduledScenario} {
		try("completed", func(s *stage) {
			p := prepare(s)
			p.UID = newUID()
			s.begin(p)
			require.Equal(s, wire.Completed, s.finish(p, nil).Status)
		})
	}
	try("printed", func(s *stage) {
		runtime := s.session()
		file := s.newEffect().file
		require.NoError(s, os.WriteFile(file, []byte(runtime.Token), 0o600))
		run := s.UntilEnded(s.runCell(runtime, fmt.Sprintf("t = open(%q).read()\nprint(t[:9], end='', flush=True); print(t[9:]); raise Exception(t)", file), nil), wire.Completed)
		assert.Equal(s, "[redacted]\n", decoded[notebook.Result](s, run.Result).Outputs[0].Text)
	})
	try("repeated", func(s *stage) {
		s.Platform.Runtimes.Intercept("POST /runtimes", func(r *standin.Request, _ standin.Route) standin.Reply {
			return standin.Detail(http.StatusForbidden, fmt.Sprint("refused: ", r.Header))
		})
		for _, user := range []string{person, ""} {
			assert.Contains(s, s.UntilFailed(s.Start(gateway, sandbox.Name, object{"user_uid": user}), sandbox.CodeLaunchFailed), rest.Secret("").String())
		}
	})
	try("unasked for", func(s *stage) {
		arguments := object{"user_token": s.Platform.NewSecret("argument"), "password": s.Platform.NewSecret("argument")}
		s.useNames(`{"*": {"arguments": {"user_token": null}, "payloads": {"input": {"jwt": null}}}}`)
		_, err := s.TryStart(gateway, approval.Name, newUID(), arguments)
		require.ErrorContains(s, err, "password")
		s.holdsNoSecret("the refusal", err.Error())
		delete(arguments, "password")
		uid := s.Start(gateway, approval.Name, arguments)
		require.NoError(s, s.Signal(uid, "input", object{"approved": true, "jwt": s.Platform.NewSecret("payload")}))
		s.UntilEnded(uid, wire.Completed)
	})

	dump := c.dump(t)
	require.Contains(t, dump, "[redacted]", "the dump lacks the runs")
	require.Contains(t, logs.String(), "a step failed", "the logs are empty")
	for _, secret := range secrets {
		assert.False(t, strings.Contains(dump+logs.String(), secret), secret)
	}
}
