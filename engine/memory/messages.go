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
	r, key := s.holder(d.Run), messageKey{d.Scope, d.Key}
	at, _ := r.messageAt(d.Seq)
	r.messages, r.keys, s.sent[key] = slices.Insert(r.messages, at, d.Message), append(r.keys, key), sent{r.ID, d.Token}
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

// holder returns a run, or a shelf that stands for one. It is nil if there is neither.
func (s *Store) holder(id store.ID) *run { return cmp.Or(s.runs[id], s.shelves[id]) }

func (s *Store) move(moves []store.Move) {
	moved := map[*run]map[int]bool{}
	for _, m := range moves {
		from := s.holder(m.From)
		if s.holder(m.To) == nil {
			s.shelves[m.To] = &run{Run: store.Run{Row: store.Row{ID: m.To, Detail: store.Detail{Lineage: cmp.Or(from.Lineage, from.ID)}}}}
		}
		to := s.holder(m.To)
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
		if from.messages = slices.DeleteFunc(from.messages, func(m store.Message) bool { return seqs[m.Seq] }); len(from.messages) == 0 {
			delete(s.shelves, from.ID)
		}
	}
}

func (s *Store) unshelve(u store.Unshelving) {
	s.readSignals(&u.SignalPage)
	var moves []store.Move
	for _, message := range u.Messages {
		moves = append(moves, store.Move{From: u.Run, To: u.To, Seq: message.Seq, NewSeq: message.Seq})
	}
	s.move(moves)
}

func (r *run) messageAt(seq int) (index int, found bool) {
	return slices.BinarySearchFunc(r.messages, seq, func(m store.Message, seq int) int { return cmp.Compare(m.Seq, seq) })
}

func (s *Store) readSignals(page *store.SignalPage) {
	r := s.holder(page.Run)
	if page.Messages = nil; r == nil {
		return
	}
	at, _ := r.messageAt(page.First)
	for ; at < len(r.messages) && r.messages[at].Seq <= page.Last && len(page.Messages) < page.Limit; at++ {
		if page.Topic == "" || r.messages[at].Topic == page.Topic {
			page.Messages = append(page.Messages, r.messages[at])
		}
	}
}
