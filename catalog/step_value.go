package catalog

// StepValue is a handle on the value, a T, that one step leaves for later ones. Declare it once, and use it to name
// the step, to answer, and to read:
//
//	var reserved = catalog.StepValue[Reservation]{Step: "reserve"}
//
//	{Name: reserved.Step, Run: reserve}    // in Workflow.Steps
//	return reserved.Done(reservation)      // in that step
//	reservation, err := reserved.Get(call) // in a later one
type StepValue[T any] struct{ Step string }

// Done is [Done] for the handle's step.
func (StepValue[T]) Done(value T) (Answer, error) { return Done(value) }

// Get returns the step's value, or the zero T if the step has not run or gave none. It is an error if the workflow
// has no such step.
func (v StepValue[T]) Get(call *Call) (value T, err error) {
	if err := v.check(call); err != nil {
		return value, err
	}
	return unmarshalStored[T](call.results[v.Step], "the result of step "+v.Step)
}

// Answered reports whether the step has answered with a value, even a nil one. It panics if the workflow has no such
// step, which fails the calling step.
func (v StepValue[T]) Answered(call *Call) bool {
	if err := v.check(call); err != nil {
		panic(err)
	}
	_, ok := call.results[v.Step]
	return ok
}

func (v StepValue[T]) check(call *Call) error {
	if _, ok := call.entry.Step(v.Step); !ok {
		return Refusal(CodeInvalid, "%s has no step %q to read the value of", call.entry.Name, v.Step)
	}
	return nil
}
