package wire_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func TestAFiltersQueryHoldsOnlyWhatIsSet(t *testing.T) {
	t.Parallel()
	assert.Empty(t, wire.Filter{Statuses: []wire.Status{}}.Query())
	assert.Equal(t, url.Values{"uid_prefix": {"a/"}, "status": {"open", "failed"}, "limit": {"7"}},
		wire.Filter{UIDPrefix: "a/", Statuses: []wire.Status{"open", wire.Failed}, Limit: 7}.Query())
}

func TestAFilterThatABackendDoesNotKnowIsRefused(t *testing.T) {
	t.Parallel()
	filter := wire.Filter{Queue: "q", Parent: "p"}
	assert.NoError(t, filter.CheckSupported("queue", "parent", "limit"))
	err := filter.CheckSupported("queue", "limit")
	assert.ErrorIs(t, err, wire.ErrUnsupported)
	assert.ErrorContains(t, err, "by parent")
}
