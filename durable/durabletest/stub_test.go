package durabletest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
)

func TestAMisspeltStubFailsTheTestAndAnUnusedOneDoesNot(t *testing.T) {
	const variable = "DURABLETEST_STUB"
	t.Parallel()
	if stub := os.Getenv(variable); stub != "" {
		durabletest.Run(t, only(func(ctx durable.Context, _ int) (int, error) {
			return 0, durable.Do(ctx, "lock-card", func(context.Context) error { return nil })
		}), func(t *testing.T, env *durabletest.Env) {
			env.Stub(stub, nil, nil)
			result(t, env, start(t, env))
		})
		return
	}
	for stub, misspelt := range map[string]bool{
		"lock_card": true, "LockCard": true, "lock-crad": true, "lock-cards": true,
		"lock-card": false, "unlock-card": false, "lock-card-2": false, "refund": false,
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+stub)
		output, err := cmd.CombinedOutput()
		assert.Equal(t, misspelt, err != nil, stub)
		assert.Equal(t, misspelt, strings.Contains(string(output), `the step "lock-card" ran for real`), stub)
	}
}
