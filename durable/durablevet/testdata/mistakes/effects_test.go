package mistakes

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

func inATestFile(durable.Context) {
	time.Now() // want `reads the clock`
}
