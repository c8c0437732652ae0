package provider

import (
	"context"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
)

// None is the name of NoCells.
const None = "none"

// NoCells is the Provider of a controller that runs pods on hosts alone.
type NoCells struct{}

// NoneDriver opens NoCells.
func NoneDriver() Driver {
	return Driver{Name: None, Help: "for hosts alone", Open: func(context.Context, Env) (Provider, error) { return NoCells{}, nil }}
}

var errNoCells = fault.New(fault.Permanent, "the provider %s has no cells", None)

// Launch implements Provider.
func (NoCells) Launch(context.Context, string, events.Shape, int) ([]events.Machine, error) {
	return nil, errNoCells
}

// List implements Provider.
func (NoCells) List(context.Context) ([]events.Machine, error) { return nil, nil }

// Probe implements Provider.
func (NoCells) Probe(context.Context, string) (Fate, error) { return Fate{}, nil }

// Terminate implements Provider. It is asked only about the ephemeral cells of an
// earlier controller, which have gone with it.
func (NoCells) Terminate(context.Context, string) error { return nil }

// InstanceTypes implements Provider.
func (NoCells) InstanceTypes(context.Context) ([]InstanceType, error) { return nil, nil }

// Traits implements Provider.
func (NoCells) Traits() Traits { return Traits{Name: None} }
