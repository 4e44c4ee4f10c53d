// Package buildid names the running program.
package buildid

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

// executableHash tells apart builds that have the same version.
var executableHash = sync.OnceValue(func() string {
	// Unlike a path, this still leads to the running program after a deploy has replaced its file.
	path := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		path, _ = os.Executable()
	}
	sum := sha256.New()
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(sum, file)
	}
	if err != nil {
		return rand.Text()[:12] // Being taken for another build costs only a closer look at each run.
	}
	return hex.EncodeToString(sum.Sum(nil))[:12]
})

// Of identifies a version together with this executable.
func Of(version string) string {
	sum := sha256.Sum256([]byte(executableHash() + version))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// DefaultVersion is the commit that the program was built from, or else its module's version, or else its hash.
func DefaultVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
		if version := info.Main.Version; version != "" && version != "(devel)" {
			return version
		}
	}
	return executableHash()
}
