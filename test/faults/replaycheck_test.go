package faults_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

func TestCheckReplayWorksWhereNothingCanBeWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.worker("a")
	builds := map[workload.Build]durable.Outlook{workload.Safe: durable.GoesOn, workload.Unsafe: durable.Stalls, workload.Panicking: durable.Stalls}
	for build := range builds {
		s.begin(build.Witness(string(build)))
		s.awaitStatus(string(build), durable.Waiting)
	}
	_, err := s.pool.Exec(t.Context(), `CREATE ROLE reader LOGIN;
		GRANT USAGE ON SCHEMA durable TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA durable TO reader`)
	require.NoError(t, err)
	log, err := effects.Open(filepath.Join(s.dir, "check.tsv"), "check")
	require.NoError(t, err)

	for name, url := range map[string]string{
		"a hot standby":    clone(t, s.database, "--write-recovery-conf").URL(),
		"a read-only role": strings.Replace(s.url, "postgres@", "reader@", 1),
	} {
		pool := pgtest.PoolAt(t, url)
		_, err := pool.Exec(t.Context(), "DELETE FROM durable.run WHERE false")
		require.Regexp(t, "read-only transaction|permission denied", err, name)
		for build, outlook := range builds {
			performer := &workload.Performer{Build: build, Log: log}
			config := durable.Config{Workflows: []durable.Handler{workload.Workflow.Handle(performer.Perform)}}
			report, err := durable.CheckReplay(t.Context(), pool, config, nil)
			require.NoError(t, err, name)
			require.Len(t, report.Groups, 2, "%s, %s build", name, build)
			changed, others := report.Groups[0], report.Groups[1]
			assert.Equal(t, outlook, changed.Outlook)
			assert.Equal(t, []string{string(build)}, changed.Examples)
			assert.Equal(t, durable.Fits, others.Outlook)
			assert.Equal(t, len(builds)-1, others.Runs)
		}
	}
	s.check()
}
