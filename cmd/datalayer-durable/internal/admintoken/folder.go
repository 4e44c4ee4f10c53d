// Package admintoken keeps each admin port's token in a file that only the server's user can read,
// and finds it there for the commands that this user runs beside the server.
package admintoken

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

const (
	filePattern = "admin-%d.token"
	// renewEvery is far below the days after which a system clears its temporary files.
	renewEvery = time.Hour
)

// Folder holds a file for each admin port that this user serves.
type Folder string

// FolderOf is under the temporary folder, which a container with a read-only root has too.
func FolderOf(e settings.Environment) Folder {
	return Folder(filepath.Join(cmp.Or(e[settings.RuntimeDirVariable], os.TempDir()), "datalayer-durable-"+strconv.Itoa(os.Getuid())))
}

// File is where a port's token is kept.
func (f Folder) File(port int) string {
	return filepath.Join(string(f), fmt.Sprintf(filePattern, port))
}

// Keep writes a port's token, and keeps it there until remove is called. Call both while the port is held.
func (f Folder) Keep(port int, token string) (remove func(), err error) {
	if err := f.write(port, token); err != nil {
		return nil, fmt.Errorf("keep the admin port's token: %w; %s chooses another folder", err, settings.RuntimeDirVariable)
	}
	ctx, stop := context.WithCancel(context.Background())
	removed := make(chan struct{})
	go func() {
		defer close(removed)
		for {
			select {
			case <-time.After(renewEvery):
				_ = f.write(port, token) // The next hour tries again.
			case <-ctx.Done():
				_ = os.Remove(f.File(port)) // A token that is left opens nothing.
				return
			}
		}
	}()
	return func() { stop(); <-removed }, nil
}

func (f Folder) write(port int, token string) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	if err := f.checkPrivate(); err != nil {
		return err
	}
	// It is renamed into place, so that a command never reads half of it.
	draft, err := os.CreateTemp(string(f), "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(token + "\n")
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), f.File(port))
}

// Read returns a port's token, or "" if this user has no server there.
func (f Folder) Read(port int) (string, error) {
	var text []byte
	err := f.checkPrivate()
	if err == nil {
		text, err = os.ReadFile(f.File(port))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}

// checkPrivate refuses a folder that another user made first, or could change.
func (f Folder) checkPrivate() error {
	info, err := os.Lstat(string(f))
	if err == nil && (!info.IsDir() || !isPrivate(info)) {
		return fmt.Errorf("%s must be a folder that is this user's own, and that no other can write to", f)
	}
	return err
}
