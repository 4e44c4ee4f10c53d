// Package localpg runs a real PostgreSQL on loopback, for development and tests.
//
// It uses installed binaries when there are any and downloads them otherwise.
// Under root, which PostgreSQL refuses, the server runs as an unprivileged
// account. The server stops when its owner dies, even by SIGKILL.
package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const superuser = "postgres"

// Config describes a cluster.
type Config struct {
	// Dir keeps the data between starts, behind a generated password. When it
	// is empty the cluster is throwaway: it asks for no password and Close removes it.
	Dir string
	// Settings are server settings, such as "max_connections".
	Settings map[string]string
}

// Cluster is one PostgreSQL server. Its port stays the same across restarts.
// Stop, Kill, Restart and Close must not be called concurrently.
type Cluster struct {
	dir       string
	throwaway bool
	settings  map[string]string
	account   *account // nil unless the owner is root
	binDir    string
	password  string
	port      int
	lock      *os.File
	handle    *os.File // dir, open; apart from lock, which the server must not inherit
	server    *server  // nil while stopped
}

// Start starts a cluster, creating it first if need be. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	return open(ctx, cfg, (*Cluster).initdb)
}

// Clone starts a throwaway cluster from a pg_basebackup of c, which must be
// throwaway too. Pass "--write-recovery-conf" to get a standby.
func (c *Cluster) Clone(ctx context.Context, settings map[string]string, backupArgs ...string) (*Cluster, error) {
	return open(ctx, Config{Settings: settings}, func(clone *Cluster, ctx context.Context) error {
		args := append([]string{"--pgdata", clone.DataDir(), "--checkpoint=fast", "--no-sync"}, backupArgs...)
		return run(c.Command(ctx, "pg_basebackup", args...))
	})
}

func open(ctx context.Context, cfg Config, create func(*Cluster, context.Context) error) (_ *Cluster, err error) {
	c := &Cluster{throwaway: cfg.Dir == "", settings: cfg.Settings}
	defer func() {
		if err != nil {
			err = fmt.Errorf("start a local PostgreSQL: %w", errors.Join(err, c.Close()))
		}
	}()
	if c.account, err = serverAccount(); err != nil {
		return nil, err
	}
	if err = c.claimDir(cfg.Dir); err != nil {
		return nil, err
	}
	major, err := os.ReadFile(filepath.Join(c.DataDir(), "PG_VERSION"))
	fresh := errors.Is(err, fs.ErrNotExist)
	if err != nil && !fresh {
		return nil, err
	}
	if c.binDir, err = findBinaries(ctx, strings.TrimSpace(string(major)), c.account); err != nil {
		return nil, err
	}
	if fresh {
		if err = create(c, ctx); err != nil {
			return nil, err
		}
	}
	return c, c.launch(ctx, true)
}

// claimDir makes the cluster's folder and keeps other processes out of it.
func (c *Cluster) claimDir(dir string) (err error) {
	if c.throwaway {
		dir, err = os.MkdirTemp("", "localpg-")
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	if c.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if c.lock, err = lockDir(c.dir); err != nil {
		return err
	}
	if c.handle, err = os.Open(c.dir); err != nil {
		return err
	}
	if err := c.account.own(c.dir); err != nil || c.throwaway {
		return err
	}
	path := filepath.Join(c.dir, "password")
	if c.password, err = Secret(path); err != nil {
		return err
	}
	return c.account.own(path)
}

// Secret returns the secret kept in a file, generating it on first use.
func Secret(path string) (string, error) {
	kept, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if secret := strings.TrimSpace(string(kept)); secret != "" {
		return secret, nil
	}
	secret := rand.Text()
	return secret, os.WriteFile(path, []byte(secret+"\n"), 0o600)
}

// initdb builds the data folder under another name, so that an interrupted
// first start leaves nothing that looks like a cluster.
func (c *Cluster) initdb(ctx context.Context) error {
	const staging = "data.new"
	if err := os.RemoveAll(filepath.Join(c.dir, staging)); err != nil {
		return err
	}
	cmd := c.Command(ctx, "initdb", "--username", superuser, "--encoding=UTF8", "--locale=C")
	dir := c.dirSeenBy(cmd)
	cmd.Args = append(cmd.Args, "--pgdata", filepath.Join(dir, staging))
	if c.throwaway {
		cmd.Args = append(cmd.Args, "--auth=trust", "--no-sync")
	} else {
		cmd.Args = append(cmd.Args, "--auth=scram-sha-256", "--pwfile", filepath.Join(dir, "password"))
	}
	if err := run(cmd); err != nil {
		return err
	}
	return os.Rename(filepath.Join(c.dir, staging), c.DataDir())
}

// dirSeenBy returns the path by which cmd can reach the cluster's folder. The
// server's account cannot walk into a place such as /root, so there it is
// handed the open folder instead.
func (c *Cluster) dirSeenBy(cmd *exec.Cmd) string {
	if c.account.reaches(filepath.Dir(c.dir)) {
		return c.dir
	}
	cmd.ExtraFiles = []*os.File{c.handle}
	return "/proc/self/fd/3"
}

// URL is the superuser's connection string.
func (c *Cluster) URL() string {
	user := url.User(superuser)
	if c.password != "" {
		user = url.UserPassword(superuser, c.password)
	}
	host := net.JoinHostPort(loopback, strconv.Itoa(c.port))
	return (&url.URL{Scheme: "postgres", User: user, Host: host, Path: "postgres", RawQuery: "sslmode=disable"}).String()
}

// Port is the loopback port that the server listens on.
func (c *Cluster) Port() int { return c.port }

// BinDir holds the server's programs.
func (c *Cluster) BinDir() string { return c.binDir }

// DataDir is the server's data directory.
func (c *Cluster) DataDir() string { return filepath.Join(c.dir, "data") }

// Command prepares one of PostgreSQL's programs to run as the server's
// account, with the PG* variables pointing at this cluster.
func (c *Cluster) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(c.binDir, program), args...)
	cmd.Dir = "/"
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C",
		"PGHOST=" + loopback, "PGUSER=" + superuser, "PGPASSWORD=" + c.password, "PGDATA=" + c.DataDir(),
	}
	if c.port != 0 {
		cmd.Env = append(cmd.Env, "PGPORT="+strconv.Itoa(c.port))
	}
	detach(cmd, c.account)
	return cmd
}

// Close stops the server and removes a throwaway cluster.
func (c *Cluster) Close() error {
	c.Stop()
	_ = c.handle.Close()
	_ = c.lock.Close()
	if c.throwaway {
		return os.RemoveAll(c.dir)
	}
	return nil
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, output)
	}
	return nil
}
