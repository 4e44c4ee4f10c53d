package memory

import (
	"cmp"
	"slices"

	"github.com/datalayer/datalayer-durable/engine/store"
)

type messageKey struct {
	scope store.ID
	key   string
}

// sent is what is remembered of a message for as long as the run that has it.
type sent struct{ run, token store.ID }

func (s *Store) deliver(d store.Delivery) {
	r, key := s.runs[d.Run], messageKey{d.Scope, d.Key}
	r.messages, r.keys, s.sent[key] = append(r.messages, d.Message), append(r.keys, key), sent{r.ID, d.Token}
}

func (s *Store) findReceipt(receipt *store.Receipt) {
	r := s.byUID[receipt.UID]
	if r == nil {
		return
	}
	found := s.sent[messageKey{r.KeyScope(receipt.Key), receipt.Key}]
	if receipt.Token, receipt.Run = found.token, found.run; receipt.WithReply && s.runs[found.run] != nil {
		for _, reply := range s.runs[found.run].published[publishedName{store.PublishedReply, found.token.String()}] {
			receipt.Reply = reply.Value
		}
	}
}

func (s *Store) forgetKeys(r *run) {
	for _, key := range r.keys {
		if s.sent[key].run == r.ID {
			delete(s.sent, key)
		}
	}
}

func (s *Store) rename(to store.Ref) {
	r := s.runs[to.ID]
	delete(s.byUID, r.UID)
	r.UID, s.byUID[to.UID] = to.UID, r
}

func (s *Store) move(moves []store.Move) {
	moved := map[*run]map[int]bool{}
	for _, m := range moves {
		from, to := s.runs[m.From], s.runs[m.To]
		at, _ := from.messageAt(m.Seq)
		message := from.messages[at]
		message.Seq = m.NewSeq
		s.deliver(to.Delivery(message))
		if moved[from] == nil {
			moved[from] = map[int]bool{}
		}
		moved[from][m.Seq] = true
	}
	for from, seqs := range moved {
		from.messages = slices.DeleteFunc(from.messages, func(m store.Message) bool { return seqs[m.Seq] })
	}
}

func (r *run) messageAt(seq int) (index int, found bool) {
	return slices.BinarySearchFunc(r.messages, seq, func(m store.Message, seq int) int { return cmp.Compare(m.Seq, seq) })
}

func (s *Store) readSignals(page *store.SignalPage) {
	r := s.runs[page.Run]
	if page.Messages = nil; r == nil {
		return
	}
	at, _ := r.messageAt(page.First)
	for ; at < len(r.messages) && r.messages[at].Seq <= page.Last && len(page.Messages) < page.Limit; at++ {
		if r.messages[at].Topic == page.Topic {
			page.Messages = append(page.Messages, r.messages[at])
		}
	}
}
