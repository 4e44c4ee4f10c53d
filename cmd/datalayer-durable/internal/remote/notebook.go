package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/notebook"
)

type notebookCommand struct {
	flags
	File        string          `arg:"" type:"path" help:"The notebook to run."`
	Output      string          `short:"o" required:"" type:"path" placeholder:"FILE" help:"Where to write the executed notebook."`
	Parameter   []string        `short:"p" sep:"none" placeholder:"NAME=VALUE" help:"A variable to assign after the cell tagged parameters. The value is read as a number, JSON, True, False or None, or else as text."`
	Text        []string        `short:"r" sep:"none" placeholder:"NAME=TEXT" help:"A parameter that is text, whatever it looks like."`
	AllowErrors bool            `help:"Go on after a cell that raises."`
	Kernel      string          `short:"k" placeholder:"NAME" help:"The kernel to start, in place of the one that the notebook names."`
	Runtime     string          `placeholder:"NAME" help:"The runtime to run on, if the server has no Jupyter of its own."`
	User        string          `placeholder:"UID" help:"The person whose runtime that is."`
	TimeLimit   catalog.Seconds `placeholder:"TIME" help:"Fail the run after this long. A day, unless given."`
	UID         string          `name:"uid" placeholder:"UID" help:"The run's uid, made up unless given. With that of an earlier run of the same notebook and parameters, follow that one."`
}

func (c notebookCommand) Run(ctx context.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		arguments, err := c.arguments()
		if err := cmp.Or(err, checkWritable(c.Output)); err != nil {
			return err
		}
		uid := newUID(c.UID)
		run, err := c.follow(ctx, server, uid, arguments)
		if !run.Status.Ended() && (run.UID != "" || errors.Is(err, wire.ErrUnavailable)) {
			fmt.Fprintf(os.Stderr, "To go on with this run, repeat the command with --uid %s\n", printable(uid))
		}
		if err != nil {
			return err
		}
		if err := c.write(run, arguments.Notebook); err != nil {
			return err
		}
		if err := c.print(run, func(*report) {}); err != nil {
			return err
		}
		return ending(run)
	})
}

func (c notebookCommand) arguments() (arguments notebook.Arguments, err error) {
	content, err := os.ReadFile(c.File)
	if err != nil {
		return arguments, wire.ErrInvalid.Withf("%v", err)
	}
	if arguments.Notebook, err = notebook.Prepare(bytes.TrimPrefix(content, []byte("\uFEFF"))); err != nil {
		return arguments, wire.ErrInvalid.Withf("%s can't be run: %v", c.File, err)
	}
	arguments.AllowErrors, arguments.KernelName, arguments.Timeout = c.AllowErrors, c.Kernel, c.TimeLimit
	arguments.RuntimeName, arguments.UserUID = c.Runtime, c.User
	arguments.Parameters, err = parametersOf(c.Parameter, c.Text)
	return arguments, err
}

// checkWritable finds out before the run, and not after it, that its notebook would have nowhere to go.
func checkWritable(path string) error {
	_, absent := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		if err = file.Close(); errors.Is(absent, fs.ErrNotExist) {
			err = os.Remove(path)
		}
	}
	if err != nil {
		return wire.ErrInvalid.Withf("--output: %v", err)
	}
	return nil
}

// follow starts the run, and shows its output until it has ended.
func (c notebookCommand) follow(ctx context.Context, server *client.Client, uid string, arguments notebook.Arguments) (wire.Run, error) {
	started, err := server.Start(ctx, notebook.Name, uid, arguments)
	if err != nil {
		return started, err
	}
	if c.UID != "" {
		if err := checkSameWork(started, arguments); err != nil {
			return wire.Run{}, err
		}
	}
	fmt.Fprintf(os.Stderr, "Running %s as %s\n", printable(c.File), printable(started.UID))
	screen := &liveOutput{out: os.Stdout, progress: os.Stderr}
	if c.JSON {
		screen.out = os.Stderr
	}
	// The stream of a run that has stalled stays open, so the run is waited for beside it.
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		screen.follow(server.Follow(following, started.UID, notebook.Stream, 0))
	}()
	run, err := server.Wait(ctx, started.UID)
	if err != nil {
		run = started
		stopFollowing()
	}
	screen.awaitEnd(shown, stopFollowing)
	return run, err
}

// checkSameWork refuses an earlier run with the uid, if its outputs would pass for those of something that it never ran.
func checkSameWork(run wire.Run, asked notebook.Arguments) error {
	var earlier notebook.Arguments
	switch {
	case run.Workflow != notebook.Name:
		return wire.ErrConflict.Withf("the uid belongs to a run of %s", run.Workflow)
	case json.Unmarshal(run.Arguments, &earlier) != nil:
		return nil // The server keeps them from this caller.
	case !sameJSON(earlier.Notebook, asked.Notebook):
		return wire.ErrConflict.Withf("the uid belongs to a run of another notebook, or of this one before it was changed; give a new --uid")
	case !sameJSON(earlier.Parameters, asked.Parameters):
		return wire.ErrConflict.Withf("the uid belongs to a run with other parameters; give the same ones, or a new --uid")
	default:
		return nil
	}
}

func sameJSON(a, b json.RawMessage) bool {
	first, _ := decodeExactly(a) // what is absent is nil
	second, _ := decodeExactly(b)
	return reflect.DeepEqual(first, second)
}

// decodeExactly rounds no number.
func decodeExactly(encoded json.RawMessage) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// write stores the executed notebook. If the run has none, it stores the one that was sent, but never over its source.
func (c notebookCommand) write(run wire.Run, sent json.RawMessage) error {
	result, _ := notebookResult(run)
	summary := fmt.Sprintf("Wrote %s after %d code cells", printable(c.Output), result.Cells)
	if result.Notebook == nil {
		if sameFile(c.File, c.Output) {
			fmt.Fprintf(os.Stderr, "Left %s as it was, since the run kept no outputs\n", printable(c.Output))
			return nil
		}
		result.Notebook, summary = sent, fmt.Sprintf("Wrote %s without outputs, since the run kept none", printable(c.Output))
	}
	// Decoded, so that it is written as Jupyter does: keys in order, and text unescaped.
	document, err := decodeExactly(result.Notebook)
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	if err := cmp.Or(err, encoder.Encode(document)); err != nil {
		return err
	}
	if err := os.WriteFile(c.Output, text.Bytes(), 0o666); err != nil { //nolint:gosec // the user's umask decides, as for any document
		return fmt.Errorf("%w; to get the notebook, repeat the command with --uid %s", err, run.UID)
	}
	if result.Truncated {
		summary += "; some output was cut"
	}
	if result.Incomplete {
		summary += "; output may be missing where it is marked"
	}
	fmt.Fprintln(os.Stderr, summary)
	return nil
}

// notebookResult reads the result of a run of a cell or a notebook.
func notebookResult(run wire.Run) (result notebook.Result, ok bool) {
	ok = run.Workflow == notebook.Name && json.Unmarshal(run.Result, &result) == nil && result.Outputs != nil
	return result, ok
}

// ending is how a run ended, for the exit code. A run whose cell raised is completed, and is still no success.
func ending(run wire.Run) error {
	_, err := client.Result[json.RawMessage](run)
	if result, ok := notebookResult(run); ok && err == nil && result.Failure() != "" {
		return exit{errors.New(result.Failure()), exitFailed}
	}
	return err
}
