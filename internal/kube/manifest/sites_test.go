package manifest

import (
	"testing"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/provider"
)

// In these sites only cells allow hostPID, only hosts allow hostIPC, and neither allows hostNetwork.
func unlikeSites(cells string) Sites {
	return Sites{
		Cells: provider.Traits{Name: cells, ChoosesType: true, Refused: map[provider.Privilege]string{
			provider.HostIPC: "not on cells", provider.HostNetwork: "not on cells",
		}},
		Hosts: provider.Traits{Name: events.HostProvider, Refused: map[provider.Privilege]string{
			provider.HostPID: "not on hosts", provider.HostNetwork: "not on hosts",
		}},
	}
}

func TestAPodNeedsOneSiteThatCouldRunIt(t *testing.T) {
	for _, c := range []struct {
		cells, privilege string
		expectHost       bool
		warning, refusal string
	}{
		{cells: "fake", privilege: "hostPID"},
		{cells: "fake", privilege: "hostIPC", expectHost: true, warning: "only a host can run this pod"},
		{cells: "fake", privilege: "hostIPC", refusal: "not on cells"},
		{cells: "fake", privilege: "hostNetwork", expectHost: true, refusal: "not on cells"},
		{cells: provider.None, privilege: "hostIPC"},
		{cells: provider.None, privilege: "hostPID", refusal: "not on hosts"},
	} {
		t.Run(c.cells+" "+c.privilege, func(t *testing.T) {
			warnings, err := unlikeSites(c.cells).Admit(inSpec(c.privilege+": true").pod(t), func() bool { return c.expectHost })
			if c.refusal != "" {
				wantRefusal(t, err, commands.Invalid, "spec."+c.privilege, c.refusal)
			} else {
				wantWarning(t, c.privilege, warnings, err, c.warning)
			}
		})
	}
}

func TestADaemonSetNeedsOneSiteThatCouldRunItsPods(t *testing.T) {
	for _, c := range []struct{ cells, privilege, warning, refusal string }{
		{cells: "fake", privilege: "hostPID", warning: "its pods will be on cells only: spec.template.spec.hostPID"},
		{cells: "fake", privilege: "hostIPC", warning: "its pods will be on hosts only: spec.template.spec.hostIPC"},
		{cells: "fake", privilege: "hostNetwork", refusal: "not on hosts"},
		{cells: provider.None, privilege: "hostIPC"},
		{cells: provider.None, privilege: "hostPID", refusal: "not on hosts"},
	} {
		t.Run(c.cells+" "+c.privilege, func(t *testing.T) {
			_, warnings, err := setSketch{pod: c.privilege + ": true"}.admit(unlikeSites(c.cells))
			if c.refusal != "" {
				wantRefusal(t, err, commands.Invalid, "spec.template.spec."+c.privilege, c.refusal)
			} else {
				wantWarning(t, c.privilege, warnings, err, c.warning)
			}
		})
	}
}

func TestWhereAnAdmittedPodMayRun(t *testing.T) {
	type where struct{ cells, hosts bool }
	for s, want := range map[sketch]where{
		{}:                      {true, true},
		inSpec("hostPID: true"): {cells: true},
		inSpec("hostIPC: true"): {hosts: true},
		{metadata: "annotations: {cellactor/instance-type: large}"}: {cells: true},
	} {
		onCells, onHosts := unlikeSites("fake").Where(s.admitted(t))
		if (where{onCells == nil, onHosts == nil}) != want {
			t.Errorf("%+v: on cells %v, and on hosts %v", s, onCells, onHosts)
		}
	}
}
