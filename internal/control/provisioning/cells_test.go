package provisioning

import (
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/provider"
)

// localTraits is a fake that has only the local provider's name and kind of machine.
type localTraits struct{ provider.NoCells }

func (localTraits) Traits() provider.Traits {
	return provider.Traits{Name: "local", SharesMachine: true}
}

func TestByDefaultNoPrivilegeIsAllowedAndTheRefusalNamesTheSetting(t *testing.T) {
	c := &Cells{Config: config.Default(), Provider: localTraits{}}
	sites := c.Sites()
	for _, privilege := range provider.Privileges {
		for _, why := range []string{sites.Cells.Refused[privilege], sites.Hosts.Refused[privilege]} {
			if !strings.Contains(why, "add "+string(privilege)+" to pods.allow") {
				t.Errorf("%s: %q", privilege, why)
			}
		}
	}
}
