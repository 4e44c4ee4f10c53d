package store

import "maps"

// LabelChanges are labels that a run's function has set. An empty value removes its label.
// They are shared between copies of a row, so they never change in place.
type LabelChanges map[string]string

// Apply returns labels with the changes made.
func (c LabelChanges) Apply(labels map[string]string) map[string]string {
	if len(c) == 0 {
		return labels
	}
	changed := make(map[string]string, len(labels)+len(c))
	maps.Copy(changed, labels)
	for name, value := range c {
		if changed[name] = value; value == "" {
			delete(changed, name)
		}
	}
	return changed
}

// Then returns the changes followed by later ones, as they apply to the labels that a run was started with.
func (c LabelChanges) Then(later LabelChanges, started map[string]string) LabelChanges {
	all := make(LabelChanges, len(c)+len(later))
	maps.Copy(all, c)
	for name, value := range later {
		all[name] = value
		if _, had := started[name]; value == "" && !had {
			delete(all, name)
		}
	}
	return all
}

// RoundLabels returns the labels that the run had when its round began. A replay starts from those.
func (r *Run) RoundLabels() map[string]string { return r.EarlierLabelChanges.Apply(r.Labels) }
