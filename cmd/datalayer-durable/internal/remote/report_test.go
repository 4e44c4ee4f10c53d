package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/api/wire"
)

func TestAWaitForALockNamesItsHolder(t *testing.T) {
	run := wire.Run{WaitingOn: []wire.Condition{{Kind: wire.OnLock, Name: "account/42", HeldBy: "refund-1"}, {Kind: wire.OnLock, Name: "pool"}}}
	assert.Equal(t, "lock account/42 (held by refund-1), or lock pool", awaited(run))
}
