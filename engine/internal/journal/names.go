package journal

import (
	"strings"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// The names of the operations that the engine itself names.
const (
	// Sleep is every sleep's.
	Sleep = "sleep"
	// Random is the mark of a seed.
	Random = "random"
	// PatchPrefix and RemovedPrefix start the names of the marks by which code says that it has changed.
	PatchPrefix   = "patch:"
	RemovedPrefix = "removed:"
	// CancelPrefix starts the name of the mark that cancels a branch, and LabelsPrefix that of one which sets labels.
	CancelPrefix = "cancel-branch:"
	LabelsPrefix = "labels:"
	// Panic is the mark in which the library's first version stored a branch's panic.
	Panic = "panic"
)

func steersOnly(key durabletype.Key) bool {
	return key.Kind == durabletype.KindMark &&
		(key.Name == Panic || strings.HasPrefix(key.Name, PatchPrefix) || strings.HasPrefix(key.Name, RemovedPrefix))
}

// IsSetting reports whether an operation sets a state or labels, so that doing it twice does no harm.
func IsSetting(key durabletype.Key) bool {
	return SetsLabels(key) || key.Kind == durabletype.KindMark && strings.HasPrefix(key.Name, string(store.PublishedState)+":")
}

func isPublication(key durabletype.Key) bool {
	kind, _, _ := strings.Cut(key.Name, ":")
	return SetsLabels(key) || key.Kind == durabletype.KindMark && (kind == string(store.PublishedState) || kind == string(store.PublishedStream))
}

// FoundByDigest reports whether an operation is matched by its digest, as well as by its name. Sleeps
// and publications are, since one of them is otherwise told from another only by number.
func FoundByDigest(key durabletype.Key) bool {
	return key.Kind == durabletype.KindWait && key.Name == Sleep || isPublication(key)
}

// holdsDigest reports whether a record's Value is its operation's digest, where it has one.
func holdsDigest(record *store.Record) bool {
	return record.Value != "" &&
		(record.Phase == store.PhaseTimer || isPublication(record.Key) || record.Kind == durabletype.KindWait && record.Failure != "")
}

// Parent returns the path of the branch that started the one at path.
func Parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

// Below reports whether a branch, or one above it, is in a set of paths.
func Below(paths map[string]bool, branch string) bool {
	for ; len(paths) > 0 && branch != ""; branch = Parent(branch) {
		if paths[branch] {
			return true
		}
	}
	return false
}

const replyPrefix = "reply:"

// ReplyName is the name of the mark that answers the update of a name and a token.
func ReplyName(update string, token store.ID) string {
	return replyPrefix + update + ":" + token.String()
}

// RepliedTo undoes ReplyName.
func RepliedTo(key durabletype.Key) (token store.ID, isReply bool) {
	token, err := uuid.Parse(key.Name[strings.LastIndexByte(key.Name, ':')+1:])
	return token, err == nil && key.Kind == durabletype.KindMark && strings.HasPrefix(key.Name, replyPrefix)
}

// Answers returns the first answer that some records give to each update, by its token.
func Answers(records []store.Record) map[store.ID]store.Payload {
	answers := map[store.ID]store.Payload{}
	for _, record := range records {
		if token, isReply := RepliedTo(record.Key); isReply && record.Value != "" && answers[token] == "" {
			answers[token] = record.Value
		}
	}
	return answers
}
