package faults_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	clockReading = "sec, nsec, mono := runtimeNow()\n"
	skewSource   = `package time

import "syscall"

var skew = func() int64 {
	text, _ := syscall.Getenv("CLOCK_SKEW")
	d, _ := ParseDuration(text)
	return int64(d / Second)
}()
`
)

// buildSkewed builds a worker whose time.Now is off by CLOCK_SKEW. Go reads the clock without libc,
// so libfaketime can't do this.
func buildSkewed(t *testing.T) (binary string) {
	goroot, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	timeDir, dir := filepath.Join(strings.TrimSpace(string(goroot)), "src", "time"), t.TempDir()
	source, err := os.ReadFile(filepath.Join(timeDir, "time.go"))
	require.NoError(t, err)
	require.Contains(t, string(source), clockReading, "this Go reads the clock in another way")
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(timeDir, "time.go"): write("time.go", strings.Replace(string(source), clockReading, clockReading+"sec += skew\n", 1)),
		filepath.Join(timeDir, "skew.go"): write("skew.go", skewSource),
	}})
	require.NoError(t, err)
	binary = filepath.Join(dir, "skewed")
	// Nearly every package depends on time and is compiled again, so it is done without optimising.
	output, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", write("overlay.json", string(overlay)),
		"-gcflags=all=-N -l -dwarf=false", "-ldflags=-w", "-o", binary, "./skewed").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

func TestASkewedClockChangesNoVerdictTimerOrDeadline(t *testing.T) {
	t.Parallel()
	binary := buildSkewed(t)
	for _, skew := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			skewed := s.worker("skewed", func(c *worker.Config) { c.Binary, c.Env = binary, []string{"CLOCK_SKEW=" + skew.String()} })
			s.occupy(skewed, workload.Step)
			require.WithinDuration(t, time.Now().Add(skew), s.logged(effects.Began, "on-skewed/work")[0].At, patience)

			// A short timer would be late by the skew, and a long one early.
			const short, long = time.Second, 5 * time.Minute
			timers := func(d time.Duration) []workload.Plan {
				return []workload.Plan{
					plan(fmt.Sprint("sleep-", d), workload.Op{Do: workload.Sleep, Name: "sleep", Takes: d}),
					{UID: fmt.Sprint("delay-", d), Delay: d, Ops: []workload.Op{op(workload.Step, "work")}},
					{UID: fmt.Sprint("deadline-", d), Timeout: d, Ops: []workload.Op{op(workload.Block, "wait")}},
				}
			}
			s.callFrom(skewed)
			for _, timer := range timers(long) {
				s.begin(timer)
			}
			for _, timer := range timers(short) {
				s.finish(s.begin(timer))
				run := s.describe(timer.UID)
				assert.GreaterOrEqual(t, run.UpdatedAt.Sub(run.CreatedAt), short, timer.UID)
			}

			honest := s.worker("honest")
			s.occupy(honest, workload.Step)
			s.awaitSweeps(2)
			for _, uid := range []string{"on-skewed", "on-honest"} {
				assert.Empty(t, s.logged(effects.Recovered, uid), "neither takes the other for dead")
			}
			honest.Kill()
			skewed.OpenGate()
			s.awaitStatus("on-honest", durable.Completed)

			for _, timer := range timers(long) {
				run := s.describe(timer.UID)
				assert.False(t, run.Status.Ended(), timer.UID)
				due := run.WakeAt
				if timer.Timeout > 0 {
					due = run.Deadline
				}
				assert.WithinDuration(t, run.CreatedAt.Add(long), due, patience, timer.UID)
			}
		})
	}
}
