package room

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/engine/store"
)

func hold(r *Room, size int) (*Share, bool) {
	share := r.Share(store.NewID())
	return &share, share.Grow(size)
}

func TestAStreamOfSmallerRunsDoesNotKeepTheLargestOut(t *testing.T) {
	r := New(100)
	var held []*Share
	fill := func() {
		for share, ok := hold(r, 10); ok; share, ok = hold(r, 10) {
			held = append(held, share)
		}
	}
	for range 5 {
		share, _ := hold(r, 10)
		held = append(held, share)
	}
	largest, ok := hold(r, 1000)
	require.False(t, ok)
	fill()
	assert.Len(t, held, 7, "those that leave it enough go ahead")
	for range 5 {
		held[0].Release()
		held = held[1:]
		fill()
	}
	assert.True(t, largest.Grow(1000))
	assert.Equal(t, 5, r.free)
}

func TestRoomIsNotKeptForARunThatNeverComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(100)
		first, _ := hold(r, 60)
		_, ok := hold(r, 60)
		require.False(t, ok)
		time.Sleep(time.Hour)
		first.Release()
		later, ok := hold(r, 60)
		assert.False(t, ok)
		time.Sleep(keptFor + time.Millisecond)
		assert.True(t, later.Grow(60))
	})
}
