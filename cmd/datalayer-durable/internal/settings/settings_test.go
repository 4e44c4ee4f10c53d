package settings

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/caarlos0/env/v11"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/internal/telemetry/export"
)

func TestTheManualHasEverySettingWithItsDefaultAndNoOther(t *testing.T) {
	t.Parallel()
	// A row's second column is a setting's default, or a key's caller.
	inCode := map[string]string{export.KeyVariable: "", RuntimeDirVariable: ""}
	fields, err := env.GetFieldParams(&Server{})
	require.NoError(t, err)
	for _, field := range fields {
		inCode[field.Key] = field.DefaultValue
	}
	for _, caller := range callers {
		for _, variable := range caller.variables {
			inCode[variable] = caller.Name
		}
	}

	manual, err := os.ReadFile("../../../../docs/configuration.md")
	require.NoError(t, err)
	inManual := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z][A-Z_]+)` \\| (?:`(.*?)` )?\\|").FindAllStringSubmatch(string(manual), -1) {
		inManual[row[1]] = row[2]
	}
	assert.Equal(t, inCode, inManual)
}

func TestSlotsOverrideTheCatalogsInAnyOrder(t *testing.T) {
	t.Parallel()
	slots, err := Server{Slots: " Approval = 3 ,"}.slots()
	require.NoError(t, err)
	want := maps.Clone(workflows.Queues())
	want["approval"] = 3
	assert.Equal(t, want, slots)

	slots, err = Server{Slots: "approval=3, 7"}.slots()
	require.NoError(t, err)
	assert.Equal(t, 3, slots["approval"])
	assert.Equal(t, []int{3, 7}, slices.Compact(slices.Sorted(maps.Values(slots))))

	for _, bad := range []string{"0", "many", "approval=", "=3", "approval=-1", "3,4", "approval=1,approval=2", "99999999"} {
		_, err := Server{Slots: bad}.slots()
		assert.ErrorContains(t, err, slotsVariable, bad)
	}
}

func TestDevsFlagsAndDefaultsYieldToWhatIsSet(t *testing.T) {
	t.Parallel()
	s, err := Parse[Server](Environment{}.ForDev(nil, "http://localhost:8888/?token=t"))
	require.NoError(t, err)
	assert.EqualValues(t, "http://localhost:8888/?token=t", s.Catalog.Platform.JupyterURL)
	assert.Equal(t, "none", s.Catalog.Platform.Projection)
	assert.Equal(t, 4406, s.Port)

	s, err = Parse[Server](Environment{
		"DATALAYER_SOLR_URL": "http://localhost:8983", heartbeatVariable: "4", "DATALAYER_DURABLE_PORT": "2",
	}.ForDev(new(1), ""))
	require.NoError(t, err)
	assert.Empty(t, s.Catalog.Platform.Projection)
	assert.Equal(t, 1, s.Port)
	assert.NoError(t, s.checkTimes())
}
