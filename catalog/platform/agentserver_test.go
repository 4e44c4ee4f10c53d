package platform

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheAgentServerIsBesideTheJupyterServer(t *testing.T) {
	t.Parallel()
	server := new(Platform).AgentServer("https://run.example/jupyter/server/pool/runtime-1/")
	assert.Equal(t, "https://run.example/agent-runtimes/pool/runtime-1", server.URL)
}
