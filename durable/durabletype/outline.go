package durabletype

// OutlineLimit bounds each list of an [Outline], and of [Published].
const OutlineLimit = 1000

// Outline sums up a run's whole history, however many pages its timeline has.
type Outline struct {
	// Steps has the name of each step, in the order in which they were first recorded.
	Steps []string
	// Causes are the failures that a failed run's ending is made of, where that is known. Failures are the
	// latest of the others, which the run may have handled. Both are oldest first.
	Causes, Failures []StepInfo
}

// Published has the names under which a run has published.
type Published struct {
	States  []string `json:"states"`
	Streams []string `json:"streams"`
}

// Omitted stands for a value that a description leaves out.
type Omitted struct {
	// Name is what to ask for the whole value by.
	Name string `json:"name,omitempty"`
	// Bytes is its size as stored.
	Bytes int `json:"bytes,omitempty"`
	// Encrypted is set instead if it was stored through a codec that this client lacks.
	Encrypted bool `json:"encrypted,omitempty"`
}
