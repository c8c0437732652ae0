package events

import schedulingv1 "k8s.io/api/scheduling/v1"

// KindPriorityClass is the kind of a named priority.
const KindPriorityClass Kind = "priorityclass"

// PriorityClassKey names a PriorityClass.
func PriorityClassKey(name string) Key { return Key{Kind: KindPriorityClass, Name: name} }

// PriorityClassApplied creates or replaces a class. The manifest has its UID.
type PriorityClassApplied struct {
	Class *schedulingv1.PriorityClass `json:"class"`
}

// PriorityClassDeleted frees the class's name.
type PriorityClassDeleted struct{}

var priorityClassEvents = []Event{PriorityClassApplied{}, PriorityClassDeleted{}}

func (PriorityClassApplied) event() {}
func (PriorityClassDeleted) event() {}

// Sentence is for audit log.
func (PriorityClassApplied) Sentence() string { return "Applied the class's priority" }

// Sentence is for audit log.
func (PriorityClassDeleted) Sentence() string {
	return "Deleted, so its waiting pods have the default priority"
}
