package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestACellsOccupantIsThePodThatItsAgentHasStarted(t *testing.T) {
	p := &Provider{options: Options{Dir: t.TempDir()}}
	testbed.Must(t, os.Mkdir(p.cellDir("busy"), 0o700))
	ledger := agent.Ledger{}.AfterReport(events.Claim{Namespace: "ci", Pod: "build", Slot: protocol.WorkloadSlot}, 1)
	testbed.Must(t, agent.File(filepath.Join(p.cellDir("busy"), uplink.LedgerFile)).Save(ledger))
	for id, want := range map[string]string{"busy": "ci/build", "never-booted": ""} {
		if got, err := p.Occupant(t.Context(), id); got != want || err != nil {
			t.Errorf("%s has %q (%v), want %q", id, got, err, want)
		}
	}
}

func TestACellWithADamagedLedgerCountsAsOccupied(t *testing.T) {
	p := &Provider{options: Options{Dir: t.TempDir()}}
	testbed.Must(t, os.Mkdir(p.cellDir("damaged"), 0o700))
	testbed.Must(t, os.WriteFile(filepath.Join(p.cellDir("damaged"), uplink.LedgerFile), []byte("{"), 0o600))
	if got, err := p.Occupant(t.Context(), "damaged"); !strings.Contains(got, "unknown: read the ledger") || err != nil {
		t.Errorf("it has %q (%v)", got, err)
	}
}
