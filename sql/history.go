package sql

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file is the part of an exchange that touches journals, inboxes and publications.

func appendParams(appends []*store.Append) db.AppendRecordsParams {
	type entry = *store.Append
	return db.AppendRecordsParams{
		Repeated:    slices.ContainsFunc(appends, func(a entry) bool { return a.Repeated }),
		RunIds:      column(appends, func(a entry) pgtype.UUID { return toUUID(a.Run) }),
		Epochs:      column(appends, func(a entry) int64 { return a.Epoch }),
		Seqs:        column(appends, func(a entry) int32 { return int32(a.Record.Seq) }),
		Branches:    sparse(appends, "", func(a entry) string { return a.Record.Branch }),
		Kinds:       sparse(appends, string(durabletype.KindStep), func(a entry) string { return string(a.Record.Kind) }),
		Names:       column(appends, func(a entry) string { return a.Record.Name }),
		Occurrences: column(appends, func(a entry) int32 { return int32(a.Record.Occurrence) }),
		Phases:      sparse(appends, string(store.PhaseDone), func(a entry) string { return string(a.Record.Phase) }),
		Results:     column(appends, func(a entry) string { return string(a.Record.Value) }),
		Errors:      sparse(appends, "", func(a entry) string { return string(a.Record.Failure) }),
		Messages:    sparse(appends, 0, func(a entry) int32 { return int32(a.Record.Message) }),
		Tooks:       column(appends, func(a entry) int64 { return int64(a.Record.Took) }),
	}
}

// appendAll tries the records as one transaction that writes all of them or none, and reports which.
func (s *Store) appendAll(ctx context.Context, conn batchSender, appends []*store.Append) (bool, error) {
	appends = slices.Clone(appends)
	slices.SortFunc(appends, func(a, b *store.Append) int { return bytes.Compare(a.Run[:], b.Run[:]) })
	all := appendParams(appends)
	if all.Repeated {
		return false, nil
	}
	// One epoch for each run. Records of one run at two epochs leave too many to match.
	epochs := make([]int64, 0, len(appends))
	for i, a := range appends {
		if i == 0 || a.Run != appends[i-1].Run || a.Epoch != appends[i-1].Epoch {
			epochs = append(epochs, a.Epoch)
		}
	}
	var at pgtype.Timestamptz
	var written int64
	p := &pipeline{schema: s.schema}
	p.exec(readCommitted(ctx))
	query(p, func(q *db.Queries) (pgtype.Timestamptz, error) { return q.TuneAppends(ctx) }, into(&at))
	query(p, func(q *db.Queries) (int64, error) {
		return q.AppendAllOrNone(ctx, db.AppendAllOrNoneParams{
			RunIds: all.RunIds, Epochs: epochs, Seqs: all.Seqs, Branches: all.Branches, Kinds: all.Kinds, Names: all.Names,
			Occurrences: all.Occurrences, Phases: all.Phases, Results: all.Results, Errors: all.Errors, Messages: all.Messages, Tooks: all.Tooks,
		})
	}, into(&written))
	if err := p.send(ctx, conn); err != nil || written == 0 {
		return false, err
	}
	for _, a := range appends {
		a.Result, a.Record.At = store.Written, at.Time
	}
	return true, nil
}

func (x *exchange) addAppends() {
	appends := x.b.Appends
	if len(appends) == 0 {
		return
	}
	params := appendParams(appends)
	query(&x.pipeline, func(q *db.Queries) (db.AppendRecordsRow, error) { return q.AppendRecords(x.ctx, params) },
		func(row db.AppendRecordsRow) error {
			for _, a := range appends {
				a.Result, a.Record.At = store.Written, row.At.Time
			}
			judge := func(positions []int32, verdict store.AppendResult) {
				for _, position := range positions {
					appends[position].Result = verdict
				}
			}
			judge(row.Flagged, store.WrittenInterrupted)
			judge(row.Unwritten, store.Fenced)
			judge(row.Busy, store.Busy)
			return nil
		})
	type entry = *store.Append
	if replies := slices.DeleteFunc(slices.Clone(appends), func(a entry) bool { return a.Answers == store.ID{} }); len(replies) > 0 {
		ids, epochs := column(replies, func(a entry) pgtype.UUID { return toUUID(a.Run) }), column(replies, func(a entry) int64 { return a.Epoch })
		seqs, tokens := column(replies, func(a entry) int32 { return int32(a.Record.Seq) }), column(replies, func(a entry) pgtype.UUID { return toUUID(a.Answers) })
		x.exec(func(q *db.Queries) error { return q.PutRecordedReplies(x.ctx, ids, epochs, seqs, tokens) })
	}
}

func (x *exchange) addMoves() {
	for _, u := range x.b.Unshelvings {
		params := db.UnshelveParams{Shelf: toUUID(u.Run), ToID: toUUID(u.To), Topic: u.Topic, First: int32(u.First), Last: int32(u.Last), AtMost: int32(u.Limit)}
		x.exec(func(q *db.Queries) error { return q.Unshelve(x.ctx, params) })
	}
	moves := x.b.Moves
	if len(moves) == 0 {
		return
	}
	x.exec(func(q *db.Queries) error {
		return q.MoveMessages(x.ctx,
			column(moves, func(m store.Move) pgtype.UUID { return toUUID(m.From) }), column(moves, func(m store.Move) int32 { return int32(m.Seq) }),
			column(moves, func(m store.Move) pgtype.UUID { return toUUID(m.To) }), column(moves, func(m store.Move) int32 { return int32(m.NewSeq) }))
	})
}

func (x *exchange) addDeliveries() {
	if len(x.b.Deliveries) > 0 {
		params := messageParams(x.b.Deliveries)
		x.exec(func(q *db.Queries) error { return q.InsertMessages(x.ctx, params) })
	}
}

func messageParams(deliveries []store.Delivery) db.InsertMessagesParams {
	type delivery = store.Delivery
	return db.InsertMessagesParams{
		RunIds:   column(deliveries, func(d delivery) pgtype.UUID { return toUUID(d.Run) }),
		Seqs:     column(deliveries, func(d delivery) int32 { return int32(d.Seq) }),
		Topics:   column(deliveries, func(d delivery) string { return d.Topic }),
		Keys:     column(deliveries, func(d delivery) string { return d.Scope.String() + d.Key }),
		Starts:   column(deliveries, func(d delivery) string { return string(d.Start) }),
		Carrieds: column(deliveries, func(d delivery) string { return string(d.Carried) }),
		Tokens:   column(deliveries, func(d delivery) pgtype.UUID { return toUUID(d.Token) }),
		SentBys:  column(deliveries, func(d delivery) string { return d.By }),
		Results:  column(deliveries, func(d delivery) string { return string(d.Value) }),
		Errors:   column(deliveries, func(d delivery) string { return string(d.Failure) }),
		Ats:      column(deliveries, func(d delivery) pgtype.Timestamptz { return toTime(d.At) }),
	}
}

func (x *exchange) addHandovers() {
	all := x.b.Handovers
	if len(all) == 0 {
		return
	}
	type one = *store.Handover
	m := messageParams(column(all, func(h one) store.Delivery { return h.Delivery }))
	params := db.HandOverParams{
		RunIds: m.RunIds, Seqs: m.Seqs, Topics: m.Topics, Keys: m.Keys, Tokens: m.Tokens, SentBys: m.SentBys, Results: m.Results, Starts: m.Starts, Carrieds: m.Carrieds,
		Epochs:     column(all, func(h one) int64 { return h.Was.Epoch }),
		Details:    column(all, func(h one) string { return toJSON(&h.Was.Detail) }),
		NewDetails: column(all, func(h one) string { return toJSON(&h.Now.Detail) }),
	}
	query(&x.pipeline, func(q *db.Queries) ([]int32, error) { return q.HandOver(x.ctx, params) }, func(positions []int32) error {
		for _, position := range positions {
			all[position].Done = true
		}
		return nil
	})
}

func (x *exchange) addPublications() {
	type one = *store.Publication
	var items, others []one
	// An upsert refuses to touch one row twice, so only the publication that would stand in each place is sent.
	sent := map[store.Publication]int{}
	for i := range x.b.Publications {
		p := &x.b.Publications[i]
		if p.Kind == store.PublishedStream {
			items = append(items, p)
			continue
		}
		place := store.Publication{Run: p.Run, Kind: p.Kind, Name: p.Name}
		if at, found := sent[place]; !found {
			sent[place], others = len(others), append(others, p)
		} else if p.Kind != store.PublishedReply {
			others[at] = p
		}
	}
	id, name, value := func(p one) pgtype.UUID { return toUUID(p.Run) }, func(p one) string { return p.Name }, func(p one) string { return string(p.Value) }
	if len(items) > 0 {
		ids, names, offsets, values := column(items, id), column(items, name), column(items, func(p one) int64 { return int64(p.Offset) }), column(items, value)
		x.exec(func(q *db.Queries) error { return q.AppendItems(x.ctx, ids, names, offsets, values) })
	}
	if len(others) > 0 {
		ids, kinds, names, values := column(others, id), column(others, func(p one) string { return string(p.Kind) }), column(others, name), column(others, value)
		x.exec(func(q *db.Queries) error { return q.PutPublications(x.ctx, ids, kinds, names, values) })
	}
}

func (x *exchange) addReceipts() {
	receipts := x.b.Receipts
	if len(receipts) == 0 {
		return
	}
	uids := column(receipts, func(r *store.Receipt) string { return r.UID })
	keys := column(receipts, func(r *store.Receipt) string { return r.Key })
	withReplies := sparse(receipts, false, func(r *store.Receipt) bool { return r.WithReply })
	query(&x.pipeline, func(q *db.Queries) ([]db.MessageTokensRow, error) {
		return q.MessageTokens(x.ctx, uids, keys, withReplies, store.OnceKeyPrefix)
	},
		func(rows []db.MessageTokensRow) error {
			for _, row := range rows {
				receipt := receipts[row.WantedPosition]
				receipt.Token, receipt.Run, receipt.Reply = row.Token.Bytes, row.RunID.Bytes, store.Payload(row.Reply)
			}
			return nil
		})
}

// tails selects the histories that want something after a position.
func tails(all []*store.History, position func(*store.History) int) (wanted []*store.History, ids []pgtype.UUID, afters []int32) {
	for _, history := range all {
		if after := position(history); after != store.Skip {
			wanted, ids, afters = append(wanted, history), append(ids, toUUID(history.Run)), append(afters, int32(after))
		}
	}
	return wanted, ids, afters
}

func (x *exchange) addHistories() {
	for _, page := range x.b.SignalPages {
		params := db.SignalPageParams{RunID: toUUID(page.Run), Topic: page.Topic, First: int32(page.First), Last: int32(page.Last), AtMost: int32(page.Limit)}
		query(&x.pipeline, func(q *db.Queries) ([]db.Message, error) { return q.SignalPage(x.ctx, params) },
			func(rows []db.Message) error { page.Messages = column(rows, fromMessage); return nil })
	}
	if wanted, ids, afters := tails(x.b.Histories, func(h *store.History) int { return h.AfterRecord }); len(wanted) > 0 {
		maxBytes := sparse(wanted, 0, func(h *store.History) int32 { return int32(h.MaxRecordBytes) })
		if len(maxBytes) > 0 {
			query(&x.pipeline, func(q *db.Queries) ([]db.RecordsLeftOutRow, error) {
				return q.RecordsLeftOut(x.ctx, ids, afters, maxBytes)
			},
				func(rows []db.RecordsLeftOutRow) error {
					for _, row := range rows {
						wanted[row.WantedPosition].RecordBytesLeftOut = int(row.SizeBytes)
					}
					return nil
				})
		}
		query(&x.pipeline, func(q *db.Queries) ([]db.RecordsAfterRow, error) { return q.RecordsAfter(x.ctx, ids, afters, maxBytes) },
			func(rows []db.RecordsAfterRow) error {
				for _, row := range rows {
					history := wanted[row.WantedPosition]
					history.Records = append(history.Records, fromJournal(row.Journal))
				}
				for _, history := range wanted {
					slices.SortFunc(history.Records, func(a, b store.Record) int { return cmp.Compare(a.Seq, b.Seq) })
				}
				return nil
			})
	}
	if wanted, ids, afters := tails(x.b.Histories, func(h *store.History) int { return h.AfterMessage }); len(wanted) > 0 {
		query(&x.pipeline, func(q *db.Queries) ([]db.MessagesAfterRow, error) { return q.MessagesAfter(x.ctx, ids, afters) },
			func(rows []db.MessagesAfterRow) error {
				for _, row := range rows {
					history := wanted[row.WantedPosition]
					history.Messages = append(history.Messages, fromMessage(row.Message))
				}
				for _, history := range wanted {
					slices.SortFunc(history.Messages, func(a, b store.Message) int { return cmp.Compare(a.Seq, b.Seq) })
				}
				return nil
			})
	}
}

func fromJournal(row db.Journal) store.Record {
	return store.Record{
		Seq: int(row.Seq), Phase: store.Phase(row.Phase), Message: int(row.Message), Took: time.Duration(row.TookNs), At: row.At.Time,
		Key:     durabletype.Key{Branch: row.Branch, Kind: durabletype.Kind(row.Kind), Name: row.Name, Occurrence: int(row.Occurrence)},
		Outcome: store.Outcome{Value: store.Payload(row.Value), Failure: store.Payload(row.Error)},
	}
}

// scopeLength is that of the ID with which a stored key begins.
const scopeLength = 36

func fromMessage(row db.Message) store.Message {
	return store.Message{
		Seq: int(row.Seq), Topic: row.Topic, By: row.SentBy, Key: row.Key[min(scopeLength, len(row.Key)):], Start: store.Payload(row.Start),
		Token: row.Token.Bytes, At: row.At.Time, Carried: store.Payload(row.Carried),
		Outcome: store.Outcome{Value: store.Payload(row.Value), Failure: store.Payload(row.Error)},
	}
}
