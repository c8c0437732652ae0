package provider

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"net/netip"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/annotation"
)

// A Fitting is a change to a machine that a pod needs before it starts. Its name
// is that of the dispatch step.
type Fitting string

// The fittings, in the order in which they are made.
const (
	Credits        Fitting = "credits"
	SecurityGroups Fitting = "security-groups"
	Profile        Fitting = "instance-profile"
	Routes         Fitting = "routes"
)

// Fittings lists them all.
var Fittings = []Fitting{Credits, SecurityGroups, Profile, Routes}

// A Cloud is a Provider that sells its machines.
type Cloud interface {
	Fitter
	// Permit refuses what the configuration does not let a pod have.
	Permit(wishes annotation.Settings) error
	// Login gives the cloud's own current login for a registry, if that is one of its.
	Login(ctx context.Context, host string) (login authn.Basic, found bool, err error)
	// Trouble says what holds up a machine's Fit or its end, and is zero if nothing does.
	Trouble(machineID string) Trouble
}

// A Trouble is a run of failed tries that count against nobody, so no commit has them.
type Trouble struct {
	// Error is the last one.
	Error string
	Tries int
	// NextTry is zero while a try is under way.
	NextTry time.Time
}

// A Fitter fits machines out for their pods. Its methods are safe to repeat.
type Fitter interface {
	// Fit returns nil once the change is in effect. The caller counts an error
	// against the pod unless it is fault.Unreachable, which throttling must be.
	Fit(ctx context.Context, machineID string, fitting Fitting, wishes annotation.Settings) error
	// Tag names the pod on its machine. The caller repeats it after any error,
	// so one that cannot pass is only logged.
	Tag(ctx context.Context, machineID string, pod *corev1.Pod) error
	// RemoveRoutes removes those of the routes that point at a machine, or with none
	// given, all that do. The caller has had it terminated, so that no late Fit can bring one back.
	RemoveRoutes(ctx context.Context, machine events.Machine, routes []netip.Prefix) error
}

// A Finder knows of machines that it did not launch.
type Finder interface {
	// Find gives all those that are no cells and have not been terminated, or an
	// error: the caller takes a listing to be complete.
	Find(ctx context.Context) ([]Instance, error)
}

// An Instance is a machine of the user's, in a provider's account.
type Instance struct {
	ID, Name, Address string
	// Labels are well-known ones.
	Labels   map[string]string
	Capacity corev1.ResourceList
}
