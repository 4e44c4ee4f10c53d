package transfer

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABodyWithNoLengthTakesMemoryByItsSizeAndNotByTheLimit(t *testing.T) {
	const limit = 16 << 20
	for _, size := range []int{Small + 1, 5*Small + 7, limit} {
		sent := strings.Repeat("x", size)
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(sent))
		request.ContentLength = -1
		share := NewRoom(2 * limit).Share()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		text, err := share.Read(httptest.NewRecorder(), request, limit, time.Minute)
		runtime.ReadMemStats(&after)
		require.NoError(t, err)
		assert.True(t, sent == string(text))
		assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), 6*size+20*Small, "a buffer that grows is copied, and more so under the race detector")
		assert.Equal(t, size, share.held)
		assert.Less(t, cap(text), size+Small)
	}
}
