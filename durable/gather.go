package durable

import "time"

// maxDebounced bounds what one debounce gathers, to keep it well within a run's journal.
const maxDebounced = 10_000

// Debounce waits for a signal of this name, and gathers those that follow until none has come for quiet, or until longest has passed
// since it took the first, or it has 10,000. It returns them in order, and with an error those that it had by then.
func (s Signal[T]) Debounce(ctx Context, quiet, longest time.Duration) ([]T, error) {
	if quiet <= 0 || longest < quiet {
		return nil, ErrInvalid.Withf("a debounce of %q needs a quiet time above zero, and a longest wait of no less", s.Name)
	}
	return s.gather(ctx, "debounce", maxDebounced, longest, After(quiet))
}

// Batch waits for a signal of this name, and gathers those that follow until it has size of them, or until within has passed
// since it took the first. It returns them in order, and with an error those that it had by then.
func (s Signal[T]) Batch(ctx Context, size int, within time.Duration) ([]T, error) {
	if size < 1 || within < 0 {
		return nil, ErrInvalid.Withf("a batch of %q needs a size of at least 1, and a time that is not negative", s.Name)
	}
	return s.gather(ctx, "batch", size, within)
}

func (s Signal[T]) gather(ctx Context, how string, size int, within time.Duration, ends ...Case) ([]T, error) {
	first, err := s.Receive(ctx, Forever)
	if err != nil {
		return nil, err
	}
	if within != Forever {
		ends = append(ends, At(ctx.Now().Add(within)))
	}
	values := []T{first}
	for len(values) < size {
		var next T
		if winner, err := Race(ctx, how, append([]Case{s.Into(&next)}, ends...)...); err != nil || winner > 0 {
			return values, err
		}
		values = append(values, next)
	}
	return values, nil
}
