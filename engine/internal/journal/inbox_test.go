package journal

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestSignalsAreTakenOnceInOrderAndAChildsLatestEndingStays(t *testing.T) {
	var in Inbox
	ping, child := store.SignalTopic("ping"), store.ChildTopic(store.NewID())
	for i, topic := range []string{ping, child, ping, child} {
		in.Add(store.Message{Seq: i + 1, Topic: topic})
	}
	in.Add(store.Message{Seq: 1, Topic: ping})

	assert.Equal(t, 1, in.Next(ping).Seq)
	in.Apply(&store.Record{Message: 1})
	assert.Equal(t, 3, in.Next(ping).Seq)
	assert.Equal(t, []int{1, 2, 4}, in.Leftover().Spent)
	in.Apply(&store.Record{Message: 3})
	assert.Nil(t, in.Next(ping))

	in.Apply(&store.Record{Message: 4})
	assert.Equal(t, 4, in.Next(child).Seq)
}
