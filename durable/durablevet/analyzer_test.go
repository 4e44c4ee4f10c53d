package durablevet

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis"
)

// The packages in testdata use the real library. A line there that ends with a want comment must get one report
// for each pattern in it, and no other line may get any.
func TestReports(t *testing.T) {
	require.NoError(t, analysis.Validate([]*analysis.Analyzer{Analyzer}))
	tool := filepath.Join(t.TempDir(), "durablevet")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", tool, "./cmd/durablevet").CombinedOutput()
	require.NoError(t, err, string(output))

	packages := []string{"./testdata/mistakes", "./testdata/correct", "./testdata/helpers"}
	for name, way := range map[string]struct {
		command   []string
		testFiles bool
	}{
		"by itself":       {command: []string{tool}},
		"under go vet":    {command: []string{"go", "vet", "-vettool=" + tool}},
		"with -testfiles": {command: []string{tool, "-testfiles"}, testFiles: true},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), way.command[0], slices.Concat(way.command[1:], packages)...).CombinedOutput()
			assert.Error(t, err, "reports must fail the command")
			wanted := wantedReports(t, way.testFiles)
			for text := range strings.Lines(string(output)) {
				if strings.HasPrefix(text, "#") {
					continue
				}
				report := reportLine.FindStringSubmatch(text)
				require.NotNil(t, report, text)
				at, message := report[1], report[2]
				i := slices.IndexFunc(wanted[at], func(pattern *regexp.Regexp) bool { return pattern.MatchString(message) })
				if i < 0 {
					t.Errorf("%s: unexpected: %s", at, message)
					continue
				}
				wanted[at] = slices.Delete(wanted[at], i, i+1)
			}
			for at, patterns := range wanted {
				for _, pattern := range patterns {
					t.Errorf("%s: no report matches %s", at, pattern)
				}
			}
		})
	}
}

var (
	reportLine  = regexp.MustCompile(`(testdata/.*\.go:\d+):\d+: (.*)`)
	wantComment = regexp.MustCompile("(?://|/\\*) want (`.*`)")
	wantPattern = regexp.MustCompile("`(.*?)`")
)

// wantedReports returns the patterns in testdata by file and line.
func wantedReports(t *testing.T, testFiles bool) map[string][]*regexp.Regexp {
	wanted := map[string][]*regexp.Regexp{}
	require.NoError(t, filepath.WalkDir("testdata", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		source, err := os.ReadFile(path)
		if strings.HasSuffix(path, "_test.go") && !testFiles {
			return err
		}
		for i, text := range strings.Split(string(source), "\n") {
			for _, pattern := range wantPattern.FindAllStringSubmatch(wantComment.FindString(text), -1) {
				at := path + ":" + strconv.Itoa(i+1)
				wanted[at] = append(wanted[at], regexp.MustCompile(pattern[1]))
			}
		}
		return err
	}))
	return wanted
}

func TestTheLibraryDoesNotDependOnTheAnalysisTools(t *testing.T) {
	dependencies, err := exec.CommandContext(t.Context(), "go", "list", "-deps", libraryPath, libraryPath+"/durabletest").Output()
	require.NoError(t, err)
	assert.NotContains(t, string(dependencies), "golang.org/x/tools")
}
