package notebook

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	// liveEvery is how often new output is published.
	liveEvery = 50 * time.Millisecond
	// A running cell's outputs are saved this often at most, and the time grows with their size and the cell's age.
	firstSave = 100 * time.Millisecond
	// Each save repeats the cells that ended in this call. They are recorded as a part once they are larger than
	// maxRecentBytes, or the repeats add up to maxResavedBytes.
	maxRecentBytes  = 256 << 10
	maxResavedBytes = 4 << 20
	// recordBytes is about the size of a cell's record without its outputs.
	recordBytes = 120
	// interruptTimeout bounds an interrupt, since a cancel waits for it.
	interruptTimeout = 3 * time.Second
	// catchUp lets a cell that ended while nobody was listening be heard out, although the deadline has passed.
	catchUp = 3 * time.Second
)

// errPause ends a call whose step is to be called again.
var errPause = errors.New("the step goes on in another call")

// driver takes a job on for one call of its step.
type driver struct {
	Job
	call     *catalog.Call
	progress Progress
	cells    []cell
	server   jupyter.Server
	session  *jupyter.Session
	// running is progress.Running, as it is now.
	running *jupyter.Running
	live    []Event
	// recentBytes is the size of progress.Recent, and resaved the sum of that over this call's saves.
	recentBytes, resaved int
}

// drive returns nil when the job is over, and otherwise errPause or why it can't go on.
func (d *driver) drive(ctx context.Context) error {
	select {
	case <-d.call.Stopping:
		return errPause
	default:
	}
	if err := d.prepare(ctx); err != nil || d.progress.Stopped {
		return err
	}
	watched, stop := d.watched(ctx)
	err := d.runCells(ctx, watched)
	if err != nil && watched.Err() != nil {
		err = context.Cause(watched)
	}
	stop()
	d.leave(ctx, err)

	switch {
	case errors.Is(err, durabletype.ErrCancelled) || errors.Is(err, errPause):
		return errPause // The state is recorded, and a cancel then ends the step.
	case errors.Is(err, jupyter.ErrDisconnected) && d.session != nil:
		_ = rest.Sleep(ctx, 10*liveEvery) // not to spin on a server that takes connections only to drop them
		return errPause
	default:
		return d.explain(ctx, d.progress.Kernel, err)
	}
}

// prepare finds the cells, the server and the kernel.
func (d *driver) prepare(ctx context.Context) error {
	document, cells, err := d.document(d.call)
	if d.cells = cells; err != nil {
		return err
	}
	if d.progress.Stopped = d.progress.Stopped || len(cells) == 0; d.progress.Stopped {
		return nil
	}
	kernel := &d.progress.Kernel
	if d.server, err = d.Runner.server(ctx, kernel.RuntimeName); err != nil || kernel.ID != "" {
		return err
	}
	if name, _ := document.Kernel(); d.Private {
		if d.KernelName != "" {
			name = d.KernelName
		}
		kernel.ID, err = startPrivateKernel(ctx, d.server, d.call.Run, name)
	} else if kernel.ID, err = findKernel(ctx, d.server, ""); err == nil && kernel.ID == "" {
		kernel.ID, err = d.server.StartKernel(ctx, "", "")
	}
	return err
}

// watched also ends when time is up, the worker is stopping, or the sandbox or the kernel is gone.
func (d *driver) watched(ctx context.Context) (_ context.Context, stop func()) {
	ctx, fail := context.WithCancelCause(ctx)
	left := time.Until(d.progress.Deadline)
	if d.progress.Running != nil {
		left = max(left, catchUp)
	}
	timer := time.AfterFunc(left, func() { fail(d.timedOut()) })
	go func() {
		select {
		case <-d.call.Stopping:
			fail(errPause)
		case <-ctx.Done():
		}
	}()
	wait := d.watch(ctx, d.server, d.progress.Kernel, fail)
	return ctx, func() {
		timer.Stop()
		fail(nil)
		wait()
	}
}

func (d *driver) timedOut() error {
	return catalog.Refusal(catalog.CodeTimeout, "the code did not finish within %s", d.Timeout)
}

func (d *driver) runCells(ctx, watched context.Context) (err error) {
	if d.progress.Running != nil {
		err = d.attach(ctx) // A stop must not cut this short, or the server's buffer would be lost.
	} else {
		d.session, err = d.server.Connect(watched, d.progress.Kernel.ID, d.progress.Link)
	}
	ticks := time.NewTicker(liveEvery)
	defer ticks.Stop()
	for err == nil && !d.progress.Stopped {
		if d.running == nil {
			err = d.send(watched)
		}
		if err == nil {
			err = d.follow(watched, ticks.C)
		}
		switch {
		case errors.Is(err, jupyter.ErrNeverArrived):
			d.running, err = nil, nil
		case err == nil:
			d.endCell()
		}
	}
	return err
}

func (d *driver) attach(ctx context.Context) (err error) {
	d.track(*d.progress.Running)
	if d.session, err = d.server.Attach(ctx, d.progress.Kernel.ID, d.progress.Link, d.running); err != nil {
		d.progress.Link.Marker = "" // The buffer may be spent.
	}
	return err
}

func (d *driver) track(record jupyter.Record) {
	left := maxNotebookOutputs - d.progress.OutputBytes
	if !d.isNotebook() || d.call.MaxCarried > 0 {
		left = maxCellOutputs - d.progress.OutputBytes
	}
	d.running = d.server.Track(record, jupyter.Limits{
		Total: left, Text: min(jupyter.MaxOutputBytes, left-reservedBytes), Summaries: left > -reservedBytes, Displayed: d.progress.Displayed,
	})
	d.running.Exclusive = d.Private
	d.announce()
}

// send saves the next cell's request, along with the ending of the cell before, and only then sends it.
func (d *driver) send(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case time.Now().After(d.progress.Deadline):
		return d.timedOut()
	case d.recentBytes > maxRecentBytes || d.resaved > maxResavedBytes:
		return errPause
	}
	d.track(jupyter.NewRecord())
	d.publish(ctx)
	if err := d.save(ctx); err != nil {
		d.running = nil
		return err
	}
	return d.session.Send(d.running, d.cells[d.progress.Ended].code)
}

func (d *driver) follow(ctx context.Context, ticks <-chan time.Time) error {
	began, unsaved := time.Now(), true
	for nextSave := began.Add(firstSave); ; {
		if err := d.session.Follow(ctx, d.running, ticks); err != nil || d.running.Over() {
			return err
		}
		unsaved = d.noteChanges(false) || unsaved
		d.publish(ctx)
		if !unsaved || time.Now().Before(nextSave) {
			continue
		}
		if err := d.save(ctx); catalog.IsFinal(err) {
			return err
		} else if err != nil && ctx.Err() == nil {
			d.call.Log.Warn("a cell's outputs so far were not saved", "error", err)
		}
		size := d.recentBytes + d.progress.Running.Size(nil)
		unsaved, nextSave = false, time.Now().Add(min(max(time.Since(began)/4, firstSave), time.Second)+time.Duration(size)*time.Microsecond)
	}
}

// sync brings progress up to date with the session and the running cell.
func (d *driver) sync() {
	if d.session != nil {
		d.progress.Link = d.session.Link
	}
	if d.progress.Running = nil; d.running != nil {
		d.progress.Running = new(d.running.Record())
	}
}

func (d *driver) save(ctx context.Context) error {
	d.sync()
	d.resaved += d.recentBytes
	err := d.call.Save(ctx, d.progress)
	if failure, ok := errors.AsType[*durabletype.Error](err); ok && failure.Code == catalog.CodeInvalid {
		return catalog.RefusalOf(failure)
	}
	return err
}

func (d *driver) endCell() {
	progress, record := &d.progress, d.running.Record()
	d.announceEnd(record)
	size := record.Size(progress.Displayed)
	progress.OutputBytes, d.recentBytes = progress.OutputBytes+size, d.recentBytes+size+recordBytes
	for _, item := range record.Items {
		if item.DisplayID != "" {
			if progress.Displayed == nil {
				progress.Displayed = map[string]int{}
			}
			progress.Displayed[item.DisplayID]++
		}
	}
	ended, execution := d.cells[progress.Ended], jupyter.Executions([]jupyter.Record{record})[0]
	progress.Recent, progress.Ended, d.running = append(progress.Recent, record), progress.Ended+1, nil
	progress.Stopped = progress.Ended == len(d.cells) || ended.exited(execution) || ended.failed(execution) && !d.AllowErrors
}

// leave ends the session as the cause requires, and settles the progress.
func (d *driver) leave(ctx context.Context, cause error) {
	failure, _ := catalog.AsRefusal(cause)
	unwanted := errors.Is(cause, durabletype.ErrCancelled) || failure != nil && (failure.Code == catalog.CodeTimeout || failure.Code == catalog.CodeInvalid)
	switch {
	case d.session == nil:
	case d.running != nil && unwanted:
		d.abandon(d.interrupt(ctx))
	case d.running != nil && errors.Is(cause, errPause):
		d.session.Detach(ctx, d.running)
	default:
		d.session.Close()
	}
	if d.running != nil && !d.progress.Stopped {
		d.noteChanges(true)
	}
	d.publish(ctx)
	d.sync()
}

// interrupt ends the session too.
func (d *driver) interrupt(ctx context.Context) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), interruptTimeout)
	defer stop()
	// The session may live on in the background, so it is not read again.
	session := d.session
	d.progress.Link, d.session = session.Link, nil
	return session.Interrupt(ctx, d.running)
}

// abandon gives the running cell up for good. err is why it may still be running, if it may.
func (d *driver) abandon(err error) {
	// A private kernel is about to be shut down, and a sandbox that is gone runs nothing.
	if failure, _ := catalog.AsRefusal(err); err != nil && !d.Private && (failure == nil || failure.Code != sandbox.CodeLost) {
		d.call.Log.Warn("the cell may still be running", "kernel", d.progress.Kernel.ID, "error", err)
		d.running.MarkUninterrupted(err)
	}
	d.announceEnd(d.running.Record())
	d.progress.Stopped = true
}

// stopUnattended interrupts a cell that no call was following when the run was cancelled, or failed.
func (d *driver) stopUnattended(ctx context.Context) (err error) {
	if failure := d.call.Outcome.Failure; failure != nil && failure.Code != catalog.CodeCancelled {
		return nil // The step itself has tried.
	}
	if _, d.cells, err = d.document(d.call); err != nil {
		return err
	}
	if d.server, err = d.Runner.server(ctx, d.progress.Kernel.RuntimeName); err != nil {
		d.track(*d.progress.Running)
	} else if err = d.attach(ctx); err == nil {
		err = d.interrupt(ctx)
	}
	d.abandon(err)
	d.publish(ctx)
	d.sync()
	return nil
}

// again records the cells that are over as a part, so that they are not saved any more.
func (d *driver) again() (catalog.Answer, error) {
	recent := d.progress.Recent
	if d.progress.Recent = nil; len(recent) == 0 {
		return catalog.Again(d.progress, nil)
	}
	return catalog.Again(d.progress, part{Cells: recent})
}
