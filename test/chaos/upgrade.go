package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

// stage is how far an upgrade has got. A round without one is upgraded from the start.
type stage int

const (
	// allOld has only old workers, on their own schema. There is no client, since opening one would migrate it.
	allOld stage = iota
	sideBySide
	upgraded
)

// oldPrefix begins the name of each old worker.
const oldPrefix = "old-"

func (s *site) reached(wanted stage) bool {
	select {
	case <-s.stages[wanted]:
		return true
	default:
		return false
	}
}

// buildWorker builds the crash suite of a commit, which is its own worker, and returns the binary.
func buildWorker(ctx context.Context, dir, commit string) (string, error) {
	root, err := command(ctx, "", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive, binary := filepath.Join(source, "source.tar"), filepath.Join(dir, oldPrefix+"worker")
	for _, line := range [][]string{
		{"git", "-C", root, "archive", "--output", archive, "--end-of-options", commit},
		{"tar", "-xf", archive},
		{"go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./test/chaos"},
	} {
		if _, err := command(ctx, source, line...); err != nil {
			return "", err
		}
	}
	return binary, nil
}

func command(ctx context.Context, dir string, line ...string) (string, error) {
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir = dir
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %s", strings.Join(line, " "), strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(output)), err
}

// oldRuns is how many of the runs old workers may meet. The rest wait for the upgrade to end.
func (o options) oldRuns() int {
	if o.from == "" {
		return 0
	}
	return o.runs * 3 / 4
}

// upgrade replaces the old workers at even points of the load. Until its turn comes, a seat's worker restarts as an old one.
func (r *round) upgrade(ctx context.Context) error {
	// No ending is read before the first is replaced, so that must come before the load is held back.
	first := min(r.oldRuns()/3, maxOpenRuns/2)
	for i, place := range r.seats {
		for int(r.started.Load()) < first+i*(r.oldRuns()-first)/len(r.seats) {
			if err := workload.Idle(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
		// Runs are adopted if the version changes, and pass to and fro if it doesn't.
		r.release.Add(int64((r.seed + uint64(i)) % 2))
		if err := place.with(func(old *worker.Process) error {
			place.binary = ""
			return r.replace(ctx, place, old)
		}); err != nil {
			return err
		}
		if i == 0 {
			r.migratedAt = time.Now()
			if err := r.openClient(ctx); err != nil {
				return err
			}
		}
		fmt.Fprintf(r.out, "  %d of %d workers upgraded, with %d runs started\n", i+1, len(r.seats), r.started.Load())
	}
	close(r.stages[upgraded])
	return nil
}

// printUpgrade shows how much old and new workers had to do with each other.
func (r *round) printUpgrade(log []effects.Effect) {
	var before, beside, toNew, toOld int
	lastWasOld := map[string]bool{}
	for _, e := range log {
		if e.Kind != effects.Began {
			continue
		}
		uid, old := path.Dir(e.Path), strings.HasPrefix(e.Process, oldPrefix)
		if old && e.At.Before(r.migratedAt) {
			before++
		} else if old {
			beside++
		}
		if was, seen := lastWasOld[uid]; was && !old {
			toNew++
		} else if seen && !was && old {
			toOld++
		}
		lastWasOld[uid] = old
	}
	fmt.Fprintf(r.out, "upgrade from %s: old workers made %d calls alone and %d beside new ones; runs passed %d times to a new worker, %d to an old one\n",
		r.from, before, beside, toNew, toOld)
}
