package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

// spec is the part of an environments.datalayer.io/v1alpha1 specification that this builder reads.
type spec struct {
	Language struct{ Version string }
	Packages struct {
		Python struct{ Dependencies, Constraints, Indexes []string }
		System struct{ Apt []string }
	}
	Build                struct{ Source string }
	Commands             struct{ PostInstall []string }
	Env                  map[string]string
	Files, ContentsBuild []json.RawMessage
}

// requirement admits "name[extra]>=1; marker", and neither an option, a path nor a URL.
var requirement = regexp.MustCompile(`^[A-Za-z0-9][\w .,;*+!~<>=()'"\[\]-]*$`)

func readSpec(environment json.RawMessage) (spec, error) {
	var document struct{ Spec spec }
	if err := json.Unmarshal(environment, &document); err != nil {
		return spec{}, refusal(builder.CodeSpecInvalid, "reading the specification: %v", err)
	}
	s := document.Spec
	if (s.Build.Source != "" && s.Build.Source != "packages") ||
		len(s.Packages.System.Apt)+len(s.Commands.PostInstall)+len(s.Env)+len(s.Files)+len(s.ContentsBuild) > 0 {
		return spec{}, refusal(builder.CodeCapabilityUnsupported,
			"this builder installs Python packages only: no other source, apt packages, commands, env or files")
	}
	for _, line := range slices.Concat(s.Packages.Python.Dependencies, s.Packages.Python.Constraints) {
		if !requirement.MatchString(strings.TrimSpace(line)) {
			return spec{}, refusal(builder.CodeSpecInvalid, "%q is not a package name with a version range", line)
		}
	}
	return s, nil
}

// install is the start of a pip command. It takes wheels only, so that no package's code runs while it installs.
func (s spec) install() []string {
	args, option := []string{"install", "--only-binary=:all:", "--no-input"}, "--index-url="
	for _, index := range s.Packages.Python.Indexes {
		args, option = append(args, option+index), "--extra-index-url="
	}
	return args
}

func resolve(ctx context.Context, python interpreter, request builder.Request) (*builder.Lock, error) {
	s, err := readSpec(request.Environment)
	if err != nil {
		return nil, err
	}
	version, err := python.version(ctx, s)
	if err != nil {
		return nil, err
	}
	pins, err := pin(ctx, python, s)
	if err != nil {
		return nil, err
	}
	lock := &builder.Lock{Text: "# Python " + version + "\n" + strings.Join(pins, ""), Bases: map[string]string{}}
	for _, variant := range request.Variants {
		lock.Bases[variant] = "python:" + version
	}
	return lock, nil
}

// pin asks pip what it would install, and returns a requirements line with a hash for each package.
func pin(ctx context.Context, python interpreter, s spec) ([]string, error) {
	if len(s.Packages.Python.Dependencies) == 0 {
		return nil, nil
	}
	args := slices.Concat([]string{"-m", "pip"}, s.install(),
		[]string{"--dry-run", "--ignore-installed", "--quiet", "--report=-", "--constraint=/dev/stdin"}, s.Packages.Python.Dependencies)
	output, log, err := python.run(ctx, strings.Join(s.Packages.Python.Constraints, "\n"), args...)
	switch {
	case err == nil:
	case strings.Contains(log, "ResolutionImpossible"):
		return nil, refusal(builder.CodeResolveConflict, "the requirements can't all hold; the log names them")
	case strings.Contains(log, "No matching distribution") && !strings.Contains(log, "Retrying"):
		return nil, refusal(builder.CodePackageNotFound, "%s", lastLine(log))
	default:
		return nil, fmt.Errorf("pip could not resolve: %w: %s", err, lastLine(log))
	}

	var report struct {
		Install []struct {
			Metadata struct{ Name, Version string }
			Download struct {
				Archive struct{ Hashes struct{ SHA256 string } } `json:"archive_info"`
			} `json:"download_info"`
		}
	}
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		return nil, fmt.Errorf("reading pip's report: %w", err)
	}
	var pins []string
	for _, item := range report.Install {
		hash := item.Download.Archive.Hashes.SHA256
		if hash == "" {
			return nil, fmt.Errorf("the index gives no SHA-256 for %s", item.Metadata.Name)
		}
		pins = append(pins, fmt.Sprintf("%s==%s --hash=sha256:%s\n", item.Metadata.Name, item.Metadata.Version, hash))
	}
	slices.Sort(pins)
	return pins, nil
}

// interpreter is the name or path of a Python.
type interpreter string

// run returns what Python printed and what it logged. The log also goes to the build's log as it is written.
func (i interpreter) run(ctx context.Context, input string, args ...string) (output, log string, err error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, string(i), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, io.MultiWriter(&stderr, os.Stderr)
	cmd.Env = append(os.Environ(), "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_ROOT_USER_ACTION=ignore")
	err = cmd.Run()
	return stdout.String(), stderr.String(), err
}

// version is the interpreter's major.minor, which must be the one that the specification asks for.
func (i interpreter) version(ctx context.Context, s spec) (string, error) {
	version, _, err := i.run(ctx, "", "-c", `import sys; sys.stdout.write("%d.%d" % sys.version_info[:2])`)
	if err != nil {
		return "", fmt.Errorf("running %s: %w", i, err)
	}
	if asked := s.Language.Version; asked != "" && asked != version {
		return "", refusal(builder.CodeCapabilityUnsupported, "Python %s was asked for, and DATALAYER_BUILDER_PYTHON is %s", asked, version)
	}
	return version, nil
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
