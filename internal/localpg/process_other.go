//go:build !unix

package localpg

import (
	"errors"
	"os"
	"os/exec"
)

func detach(*exec.Cmd, *account) {}

func lockDir(string) (*os.File, error) {
	return nil, errors.New("a local PostgreSQL needs Linux or macOS; run your own and pass its URL")
}
