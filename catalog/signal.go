package catalog

// Signal declares a signal whose payload is a T. A struct is read as [Shape.Check] describes; json.RawMessage takes anything.
type Signal[T any] struct {
	Name    string
	Summary string
	// Once refuses every send after the first.
	Once bool
}

// AnySignal is a [Signal] of any payload.
type AnySignal interface{ info() SignalInfo }

// SignalInfo is a [Signal] as engines see it.
type SignalInfo struct {
	Name    string
	Summary string
	Once    bool
	Payload Shape
}

func (s Signal[T]) info() SignalInfo {
	return SignalInfo{Name: s.Name, Summary: s.Summary, Once: s.Once, Payload: shapeOf[T]()}
}

// Received returns the payload if this signal is what woke the step.
func (s Signal[T]) Received(call *Call) (payload T, ok bool, err error) {
	if call.Woke.Signal != s.Name {
		return payload, false, nil
	}
	payload, err = unmarshalStored[T](call.Woke.Payload, "signal "+s.Name)
	return payload, err == nil, err
}
