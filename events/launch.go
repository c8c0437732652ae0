package events

import "time"

// A Shape is what makes cells alike.
type Shape struct {
	InstanceType string `json:"instanceType"`
}

// LaunchRequested records a request before it is sent. The launch's name is
// the token that makes a repeat of the request buy nothing more.
type LaunchRequested struct {
	Shape Shape `json:"shape"`
	Count int   `json:"count"`
	// Deadline is when the launch is closed if the provider has not said what came of it.
	Deadline time.Time `json:"deadline,omitzero"`
}

// LaunchDelayed says that a try failed in a way that leaves the outcome open.
type LaunchDelayed struct {
	Message string `json:"message"`
}

// LaunchFilled lists the machines that came, which may be fewer than asked for.
type LaunchFilled struct {
	Machines []Machine `json:"machines"`
}

// LaunchClosed says that no further node will come of the launch.
type LaunchClosed struct {
	// Reason is empty if the launch was filled.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

var launchEvents = []Event{LaunchRequested{}, LaunchDelayed{}, LaunchFilled{}, LaunchClosed{}}

func (LaunchRequested) event() {}
func (LaunchDelayed) event()   {}
func (LaunchFilled) event()    {}
func (LaunchClosed) event()    {}
