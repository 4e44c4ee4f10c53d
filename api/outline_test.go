package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestWhatADescriptionLeavesOutIsMarkedAndCanBeRead(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		essay, note := durable.Workflow[string, int]{Name: "Essay"}, durable.Signal[string]{Name: "note"}
		r.Worker(essay.Handle(func(ctx durable.Context, _ string) (int, error) {
			fail := func(step string) error {
				return durable.Do(ctx, step, func(context.Context) error { return errors.New(step) })
			}
			text, _ := note.Receive(ctx, durable.Forever)
			_, _ = durable.Step(ctx, "copy", func(context.Context) (string, error) { return "copy" + text, nil })
			cause, _ := fail("print"), fail("apologise")
			return 0, errors.Join(cause, durable.State[int]{Name: "pages"}.Set(ctx, 1), durable.Stream[int]{Name: "lines"}.Append(ctx, 1))
		}))
		long := strings.Repeat("x", 17<<10)
		rig.Start(r, essay, "e", long)
		require.NoError(t, note.Send(t.Context(), r.Client(), "e", long))
		r.Until("e", durable.Failed)
		s := mount(t, api.Config{Backend: api.NewLibrary(r.Client(), nil)})
		whole := func(omitted *wire.Omitted) string {
			require.NotNil(t, omitted)
			assert.Greater(t, omitted.Bytes, len(long))
			return ok[string](t, s.get("/v1/workflows/e/values/"+omitted.Name))
		}

		run := ok[wire.Run](t, s.get("/v1/workflows/e?values=Brief"))
		assert.Equal(t, "null", string(run.Arguments))
		assert.Equal(t, []string{long, long, "copy" + long}, []string{whole(run.ArgumentsOmitted), whole(run.Signals[0].Omitted), whole(run.Steps[1].Omitted)})
		assert.Nil(t, ok[wire.Run](t, s.get("/v1/workflows/e")).ArgumentsOmitted)
		refused(t, s.get("/v1/workflows/e?values=none"), http.StatusUnprocessableEntity, "brief")
		for _, name := range []string{"record-99", "record-99999999999", "signal-x", "other-1"} {
			refused(t, s.get("/v1/workflows/e/values/"+name), http.StatusNotFound, name)
		}

		outline := ok[wire.Outline](t, s.get("/v1/workflows/e/outline"))
		assert.Equal(t, []string{"copy", "print", "apologise"}, outline.Steps)
		require.Len(t, outline.Causes, 1)
		require.Len(t, outline.Failures, 1)
		assert.Equal(t, []string{"print", "apologise"}, []string{outline.Causes[0].Name, outline.Failures[0].Name})
		page := ok[wire.Journal](t, s.get(fmt.Sprint("/v1/workflows/e/journal?before=", outline.Causes[0].Position+1)))
		assert.Equal(t, "print", page.Steps[len(page.Steps)-1].Name)
		assert.Equal(t, wire.Published{States: []string{"pages"}, Streams: []string{"lines"}}, ok[wire.Published](t, s.get("/v1/workflows/e/published")))
	})
}

func TestASessionSaysWhatTheCallerMayAndTheEngineCan(t *testing.T) {
	t.Parallel()
	backend := inMemory(t, durable.Config{})
	session := ok[wire.Session](t, mount(t, api.Config{Backend: backend}).with(api.KeyHeader, "auditor-key").get("/v1/session"))
	assert.Equal(t, []string{"auditor", "read"}, append([]string{session.Caller}, session.Scopes...))
	assert.Subset(t, session.Abilities, []string{"repair", "outline"})

	plain := mount(t, api.Config{Backend: struct{ api.Backend }{backend}})
	assert.Empty(t, ok[wire.Session](t, plain.get("/v1/session")).Abilities)
	refused(t, plain.get("/v1/workflows/e/outline"), http.StatusNotImplemented, "outline")
}
