// Package examples has a program in each folder. These tests run them as their comments say to.
package examples

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

// example prepares a program to run in a folder, with a PostgreSQL of its own unless it is given one.
type example func(name, databaseURL string) *exec.Cmd

func TestExamples(t *testing.T) {
	bin := t.TempDir()
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", bin, "./resume", "./checkout", "./agent", "./batch", "./subscription", "./chat").CombinedOutput()
	require.NoError(t, err, "%s", built)
	for name, test := range map[string]func(*testing.T, example){
		"resume": resume, "checkout": checkout, "agent": agent, "batch": batch, "subscription": subscription, "chat": chat,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			test(t, func(name, databaseURL string) *exec.Cmd {
				cmd := exec.CommandContext(t.Context(), filepath.Join(bin, name))
				cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "DATABASE_URL="+databaseURL), t.Output()
				return cmd
			})
		})
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	text, err := cmd.Output()
	require.NoError(t, err, "%s", text)
	return string(text)
}

func resume(t *testing.T, example example) {
	first := example("resume", "")
	stdout, err := first.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, first.Start())
	last := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if _, _ = fmt.Sscanf(lines.Text(), "packing parcel %d", &last); last == 4 {
			require.NoError(t, first.Process.Kill())
		}
	}
	require.ErrorContains(t, first.Wait(), "killed")

	again := output(t, example("resume", ""))
	assert.Contains(t, again, "Found an unfinished order")
	assert.Contains(t, again, "packed 3600 g in all")
	assert.NotContains(t, again, fmt.Sprintf("parcel %d ", last-1))
	assert.NotContains(t, again, "parcel 1 ")
}

func checkout(t *testing.T, example example) {
	assert.Equal(t, `a lamp to Paris: [reserve charge ship] parcel
a lamp to Oslo: [reserve charge refund restock] step charge: the card was declined
a lamp to Atlantis: [reserve charge ship refund restock] step ship: no carrier goes there
a sofa to Rome: [reserve] step reserve: none is left
2 lamps are left, and the bank holds 4000 cents
`, regexp.MustCompile(`-[0-9a-f]{8}`).ReplaceAllString(output(t, example("checkout", "")), ""))
}

func agent(t *testing.T, example example) {
	url := pgtest.Private(t, nil).URL()
	for typed, answer := range map[string]string{" Yes\n": "I freed 40 GB.", "": "I left the logs alone."} {
		cmd := example("agent", url)
		cmd.Stdin = strings.NewReader(typed)
		assert.Equal(t, fmt.Sprintf(`
turn 1: Let me see what fills the disk.
turn 2: Old logs take 40 GB, so I would delete them.
Allow "delete logs"? [y/N] `+`
turn 3: %[1]s
result: %[1]s
`, answer), output(t, cmd))
	}
}

func batch(t *testing.T, example example) {
	lines := strings.Split(strings.TrimSpace(output(t, example("batch", ""))), "\n")
	require.Len(t, lines, 31)
	assert.Equal(t, "29 sent, and these bounced: [nobody]", lines[30])
	seconds, err := strconv.ParseFloat(strings.TrimSuffix(strings.Fields(lines[20])[0], "s"), 64)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, seconds, 2.0, "the 21st of ten a second")
}

func subscription(t *testing.T, example example) {
	assert.Equal(t, `form a, gold: refused: there is no plan "gold"
form b, pro: begins in 0 days, for 3000 cents now
form b, pro: begins in 0 days, for 3000 cents now
form c, pro: refused: that plan is already chosen
form d, basic: begins in 30 days, for 0 cents now
form e, none: begins in 30 days, for 0 cents now
the bank holds 4000 cents
`, output(t, example("subscription", "")))
}

func chat(t *testing.T, example example) {
	cmd := example("chat", "")
	cmd.Stdin = strings.NewReader("ann: hi\r\nhello\n\n ann :bye")
	assert.Equal(t, `Type lines such as "ann: hello", and Ctrl-D to leave.
to ann: You begin with "hi".
to you: You begin with "hello".
(the message is empty)
to ann: After "hi" you say "bye".
`, output(t, cmd))
}
