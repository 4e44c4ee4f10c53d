package jupyter

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANudgeThatWasSeenWholeMeansThatSomethingElseWasSwallowed(t *testing.T) {
	t.Parallel()
	for broadcasts, want := range map[string]bool{
		"ours:busy ours:idle":                                     false,
		"s_1:idle s_2:busy s_2:idle ours:busy ours:idle":          false,
		"s_1:busy s_1:idle s_2:busy s_2:idle ours:busy ours:idle": true,
	} {
		check := nudgeCheck{until: "ours", session: "s", busy: map[string]bool{}}
		var over, lost bool
		for broadcast := range strings.FieldsSeq(broadcasts) {
			assert.False(t, over)
			parent, state, _ := strings.Cut(broadcast, ":")
			over, lost = check.see(message{Header: header{Type: "status"}, Parent: header{ID: parent}, Content: json.RawMessage(`{"execution_state":"` + state + `"}`)})
		}
		assert.Equal(t, []bool{true, want}, []bool{over, lost}, broadcasts)
	}
}
