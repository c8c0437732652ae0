package gateway

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/internal/manifest/quantity"
	"github.com/cellactor/cellactor/internal/wire"
)

// checkAmounts comes before an agent's message is decoded, since a quantity with a
// huge exponent would take minutes.
func checkAmounts(node string, msg *nats.Msg) error {
	switch msg.Subject {
	case wire.Subject(node, wire.FromAgent, "heartbeat"):
		return wire.Unmarshal(msg.Data, &struct {
			Info struct{ Capacity map[string]modestAmount }
		}{})
	case wire.Subject(node, wire.FromAgent, "report"):
		return wire.Unmarshal(msg.Data, &struct{ Status statusAmounts }{})
	}
	return nil
}

type modestAmount struct{}

func (*modestAmount) UnmarshalJSON(text []byte) error {
	_, err := quantity.Parse(strings.Trim(string(text), `"`))
	return err
}

// statusAmounts has the parts of a pod's status that can hold a quantity. No agent sets them.
type statusAmounts struct {
	containerAmounts
	NodeAllocatableResourceClaimStatuses                                 noAmounts
	InitContainerStatuses, ContainerStatuses, EphemeralContainerStatuses []containerAmounts
}

type containerAmounts struct{ AllocatedResources, Resources noAmounts }

type noAmounts struct{}

func (*noAmounts) UnmarshalJSON([]byte) error { return errors.New("a report may not name resources") }
