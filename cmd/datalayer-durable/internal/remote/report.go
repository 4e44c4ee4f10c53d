package remote

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/datalayer/datalayer-durable/api/wire"
)

// maxShown is how many characters of a value a table shows. --json has all of it.
const maxShown = 400

// report writes tables for people. Flush returns the first error.
type report struct{ *tabwriter.Writer }

func newReport(w io.Writer) *report { return &report{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (r *report) row(cells ...string) {
	for i := range cells {
		cells[i] = printable(cells[i])
	}
	_, _ = fmt.Fprintln(r, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// heading begins another table.
func (r *report) heading(cells ...string) {
	r.row()
	r.row(cells...)
}

func (r *report) fact(name, value string) {
	if value != "" && value != "null" {
		r.row(name, shortened(value))
	}
}

// printable escapes what would move a terminal's cursor, or reorder its text.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func shortened(text string) string {
	if short := fmt.Sprintf("%.*s", maxShown, text); len(short) < len(text) {
		return short + "... (--json has the rest)"
	}
	return text
}

func (r *report) runs(runs []wire.Run) {
	r.row("UID", "WORKFLOW", "QUEUE", "STATUS", "STARTED", "TOOK", "ERROR")
	for _, run := range runs {
		code := "-"
		if run.Status == wire.Failed && run.Error != nil {
			code = run.Error.Code
		} else if run.Stalled != nil {
			code = run.Stalled.Code
		}
		r.row(run.UID, run.Workflow, run.Queue, statusText(run), dateTime(run.CreatedAt), took(run.CreatedAt, run.EndedAt), code)
	}
}

func (r *report) run(run wire.Run) {
	r.fact("Run", run.UID)
	r.fact("Workflow", run.Workflow+" on the queue "+run.Queue)
	r.fact("Status", statusText(run))
	r.fact("Waiting for", awaited(run))
	r.fact("Started", joined(" by ", dateTime(run.CreatedAt), run.StartedBy))
	if !run.EndedAt.IsZero() {
		r.fact("Ended", dateTime(run.EndedAt)+", after "+took(run.CreatedAt, run.EndedAt))
	}
	if run.Cancel != nil {
		label := "Cancelled by"
		if run.Cancel.Terminated {
			label = "Terminated by"
		}
		r.fact(label, joined(": ", run.Cancel.RequestedBy, run.Cancel.Reason))
	}
	r.fact("Version", run.ApplicationVersion)
	r.fact("Key", run.Key)
	for _, name := range slices.Sorted(maps.Keys(run.Labels)) {
		r.fact("Label", name+":"+run.Labels[name])
	}
	r.fact("Executor", run.Executor)
	r.fact("Parent", run.Parent)
	r.fact("Forked from", run.ForkedFrom)
	r.fact("Previous run", run.Previous)
	r.fact("Arguments", valueText(run.Arguments, run.ArgumentsOmitted))
	if result, ok := notebookResult(run); ok {
		defer r.outputs(result)
		defer r.heading("OUTPUT")
	} else {
		r.fact("Result", valueText(run.Result, run.ResultOmitted))
	}
	r.fact("Error", errorText(run.Error))
	if run.Stalled != nil {
		r.stall(run.Stalled)
	}

	if len(run.Steps) > 0 {
		r.heading("STEP", "STATUS", "ATTEMPTS", "TOOK", "ERROR")
	}
	for _, step := range run.Steps {
		for _, earlier := range step.Earlier {
			r.step(earlier, "(before a retry)")
		}
		r.step(step, "")
	}
	if run.StepsTruncated {
		r.row("(These are the latest steps. The console has them all.)")
	}
	if len(run.Signals) > 0 {
		r.heading("SIGNAL", "SENT", "BY", "PAYLOAD")
	}
	for _, signal := range run.Signals {
		if signal.Update {
			signal.Name += " (update)"
		}
		if signal.Unread {
			signal.Name += " (unread)"
		}
		r.row(signal.Name, dateTime(signal.SentAt), orDash(signal.SentBy), orDash(valueText(signal.Payload, signal.Omitted)))
	}
	if len(run.Interventions) > 0 {
		r.heading("ACTION", "AT", "BY", "REASON", "AFTER")
	}
	for _, i := range run.Interventions {
		r.row(string(i.Action), dateTime(i.RequestedAt), orDash(i.RequestedBy), orDash(i.Reason), orDash(errorText(i.Error)))
	}
}

func (r *report) step(step wire.Step, note string) {
	name := joined(" ", joined("/", step.Branch, step.Name), note)
	r.row(name, string(step.Status), strconv.Itoa(step.Attempts), took(step.StartedAt, step.EndedAt), orDash(errorText(step.Error)))
}

// stall writes all of a stall's message, and its stack if it has one.
func (r *report) stall(stall *wire.Stall) {
	r.heading(joined(" on version ", "Stalled since "+dateTime(stall.Since), stall.ApplicationVersion) + ": " + joined(" in ", stall.Code, stall.Step))
	r.indented(stall.Message)
	var details struct{ Stack string }
	if json.Unmarshal(stall.Details, &details) == nil && details.Stack != "" {
		r.row()
		r.indented(details.Stack)
	}
	if stall.Acceptable {
		r.row("If the change is safe for this run, the command accept has it go on.")
	}
}

func (r *report) indented(text string) {
	for line := range strings.Lines(text) {
		r.row("  " + strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

func (r *report) operations(o wire.Operations) {
	r.fact("Engine", o.Engine)
	r.fact("Version", o.ApplicationVersion)
	r.fact("Healthy", yesNo(o.Healthy))
	r.fact("Durable", yesNo(o.Durable))
	r.fact("Serving", yesNo(o.Serving))
	r.fact("Detail", o.Detail)
	if len(o.Stalled) > 0 {
		r.heading("WORKFLOW", "STALLED")
	}
	for _, workflow := range slices.Sorted(maps.Keys(o.Stalled)) {
		r.row(workflow, strconv.Itoa(o.Stalled[workflow]))
	}
	r.heading("QUEUE", "BACKLOG", "OLDEST WAIT", "POLLED")
	for _, queue := range o.Queues {
		wait := time.Duration(queue.OldestWaitSeconds * float64(time.Second))
		r.row(queue.Name, strconv.FormatInt(queue.Backlog, 10), rounded(wait), yesNo(queue.Polled))
	}
	r.heading("EXECUTOR", "VERSION", "DRAINING", "LAST SEEN", "QUEUES")
	for _, executor := range o.Executors {
		r.row(executor.Name, executor.ApplicationVersion, yesNo(executor.Draining), dateTime(executor.LastSeen), strings.Join(executor.Queues, ","))
	}
}

func statusText(run wire.Run) string {
	text := string(run.Status)
	if run.Stalled != nil {
		text += ", stalled"
	}
	if run.Paused {
		text += ", paused"
	}
	if run.Unserved {
		text += ", no worker"
	}
	if run.Cancel != nil && !run.Status.Ended() {
		text += ", cancelling"
	}
	if run.Cancel != nil && run.Cancel.Terminated {
		text += ", terminated"
	}
	return text
}

func awaited(run wire.Run) string {
	if run.Stalled != nil {
		return "" // What it waited for would not wake it.
	}
	var conditions []string
	for _, condition := range run.WaitingOn {
		if condition.Kind == wire.OnTimer {
			condition.Name = "at " + dateTime(condition.Until)
		}
		if condition.HeldBy != "" {
			condition.Name += " (held by " + condition.HeldBy + ")"
		}
		conditions = append(conditions, joined(" ", fmt.Sprint(condition.Kind), condition.Name))
	}
	return strings.Join(conditions, ", or ")
}

func errorText(cause *wire.Error) string {
	if cause == nil {
		return ""
	}
	return joined(": ", joined(" in ", cause.Code, cause.Step), cause.Message)
}

// joined leaves out the parts that are empty.
func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return shortened(text)
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func dateTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func took(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return "-"
	}
	return rounded(to.Sub(from))
}

func rounded(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func valueText(value []byte, omitted *wire.Omitted) string {
	switch {
	case omitted == nil:
		return string(value)
	case omitted.Encrypted:
		return "(encrypted)"
	default:
		return fmt.Sprintf("(%d bytes, not shown)", omitted.Bytes)
	}
}
