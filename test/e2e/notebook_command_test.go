package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func TestTheNotebookCommandAsPapermillsUsersExpectIt(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "data.csv"), []byte("in the root"), 0o600))
	server := standin.NewJupyter(t, "--ServerApp.root_dir="+root)
	e := onPostgres(t).with(env{"DATALAYER_DURABLE_JUPYTER_URL": server.URL + "/?token=" + string(server.Key)})
	address := serve(t, e).terminal().env

	t.Run("a relative path is in the server's root", func(t *testing.T) {
		in, out := notebookFiles(t, standin.Notebook("print(open('data.csv').read())"))
		terminal{t, address}.run(0, "notebook", in, "-o", out)
		assert.Equal(t, []string{"in the root\n"}, printedBy(t, out))
	})
	t.Run("only an exit with 0 is a success", func(t *testing.T) {
		cli := terminal{t, address}
		in, out := notebookFiles(t, standin.Notebook("#raises-exception\nraise SystemExit", "raise SystemExit(code)", "print('after')"))
		cli.run(0, "notebook", in, "-o", out, "-p", "code=0")
		printed := printedBy(t, out)
		assert.Contains(t, printed[2], "SystemExit: 0")
		assert.Empty(t, printed[3])
		assert.Contains(t, cli.run(7, "notebook", in, "-o", out, "-p", "code=3"), "code cell 3 failed: SystemExit: 3")
	})
	t.Run("a uid gives no other run's outputs", func(t *testing.T) {
		cli := terminal{t, address}
		in, out := notebookFiles(t, standin.Notebook("print(day, '<é>')"))
		run := func(code int, in, day string) string {
			return cli.run(code, "notebook", in, "-o", out, "--uid", "daily", "-p", "day="+day, "-p", `more={"z": 1e3, "a": null}`)
		}
		run(0, in, "9007199254740992")
		require.NoError(t, os.Remove(out))
		assert.Contains(t, run(4, in, "9007199254740993"), "other parameters")
		other, _ := notebookFiles(t, standin.Notebook("print('other')"))
		assert.Contains(t, run(4, other, "9007199254740992"), "another notebook")
		assert.NoFileExists(t, out)
		run(0, in, "9007199254740992")
		assert.Equal(t, "9007199254740992 <é>\n", printedBy(t, out)[1])
	})
	t.Run("a run that never began leaves its own file alone", func(t *testing.T) {
		in, _ := notebookFiles(t, standin.Notebook("1"))
		assert.Contains(t, terminal{t, address}.run(7, "notebook", in, "-o", in, "--kernel", "none"), "--kernel")
		assert.Equal(t, []string{"stale"}, printedBy(t, in))
	})
}
