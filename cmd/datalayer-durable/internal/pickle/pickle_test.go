package pickle_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/pickle"
	"github.com/datalayer/datalayer-durable/test/platform"
)

// dumps has Python pickle the variable value, which the program sets.
func dumps(t *testing.T, protocol int, program string) []byte {
	program += fmt.Sprintf("\nimport pickle, sys\nsys.stdout.buffer.write(pickle.dumps(value, %d))", protocol)
	output, err := exec.Command(platform.FindProgram(t, "python3", "python"), "-I", "-c", program).Output()
	require.NoError(t, err)
	return output
}

func asJSON(t *testing.T, pickled []byte) string {
	value, err := pickle.Read(pickled)
	require.NoError(t, err)
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func TestPlainDataReadsAsPythonWroteIt(t *testing.T) {
	t.Parallel()
	for protocol := 2; protocol <= 5; protocol++ {
		assert.Equal(t,
			`{"3":[[],[1],[1,2],[1,2,3,4]],"context":{"task":"é漢"},"numbers":[0,255,65535,-1,-2147483649,1000000000000000000000,0.5],"twice":[{"a":null},{"a":null}],"yes":[true,false]}`,
			asJSON(t, dumps(t, protocol, `
class Context:
    def __init__(self): self.task = "\u00e9\u6f22"
shared = {"a": None}
value = {"numbers": [0, 255, 65535, -1, -2**31 - 1, 10**21, .5], "twice": [shared, shared], "yes": (True, False), 3: [(), (1,), (1, 2), (1, 2, 3, 4)], "context": Context()}`)))
	}
}

func TestNothingThatAPickleNamesIsCalled(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(t.TempDir(), "made")
	value, err := pickle.Read(dumps(t, 4, fmt.Sprintf("import os\nclass Maker:\n    def __reduce__(self): return os.mkdir, (%q,)\nvalue = [Maker()]", folder)))
	require.NoError(t, err)
	assert.Equal(t, []any{pickle.Opaque}, value)
	assert.NoDirExists(t, folder)
}

func TestDataThatHoldsItselfOrMultipliesIsRefused(t *testing.T) {
	t.Parallel()
	for _, program := range []string{
		"value = []; value.append(value)", "value = [1]\nfor _ in range(60): value = [value, value]",
		"value = [[10**600]] * 1000", "class C: pass\nvalue = [[C()] * 1000] * 12",
	} {
		_, err := pickle.Read(dumps(t, 4, program))
		assert.ErrorContains(t, err, "too large or too deeply nested", program)
	}
}

func FuzzWhatIsReadIsJSONOfABoundedSize(f *testing.F) {
	f.Add([]byte("\x80\x04}\x94(\x8c\x01a\x94]\x94(K\x01G?\xe0\x00\x00\x00\x00\x00\x00h\x01e\x8c\x01b\x8a\x01\xffu."))
	f.Add([]byte("\x80\x02cm\nC\nq\x00)\x81}X\x01\x00\x00\x00aNsb."))
	f.Fuzz(func(t *testing.T, pickled []byte) {
		if value, err := pickle.Read(pickled); err == nil {
			encoded, err := json.Marshal(value)
			require.NoError(t, err)
			// It may grow sixteen times, and JSON may escape a byte with six.
			require.LessOrEqual(t, len(encoded), 6*16*len(pickled))
		}
	})
}
