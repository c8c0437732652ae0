package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"sync"
	"syscall"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// ledgerFormat is the version of the ledger on disk.
const ledgerFormat = 1

// incarnationShift leaves the low bits of a revision to count one incarnation's reports.
const incarnationShift = 32

// A Ledger is what an agent must not forget, whatever happens to it.
type Ledger struct {
	Format int `json:"v"`
	// Incarnation counts the agent's starts. It keeps the revisions of reports
	// rising without a write for each.
	Incarnation uint32          `json:"incarnation"`
	Slots       map[string]Slot `json:"slots,omitempty"`
	// Notice is written before pods are stopped for it, so that not even a
	// restarted agent reports their end as their own.
	Notice string `json:"notice,omitempty"`
}

// A Slot is the agent's side of a node's slot.
type Slot struct {
	// MinEpoch is the lowest epoch that is still obeyed.
	MinEpoch uint64 `json:"floor"`
	// Prepared is the claim of a pod that no other agent with this key may start.
	Prepared events.Claim `json:"prepared,omitzero"`
	// Claim is the one that Started and Stopped are about, until the scrub.
	Claim   events.Claim `json:"claim,omitzero"`
	Started bool         `json:"started,omitempty"`
	// GraceSeconds is the started pod's, for a stop that the controller did not order.
	GraceSeconds int64 `json:"graceSeconds,omitempty"`
	// HasArtifacts says that such a stop must leave time to save them.
	HasArtifacts bool `json:"hasArtifacts,omitempty"`
	// Stopped says that the stop came first, so the start must not happen.
	Stopped bool `json:"stopped,omitempty"`
	// Scrubbed is the claim whose pod was removed last, which a crash may have cut short.
	Scrubbed events.Claim `json:"scrubbed,omitzero"`
}

func (l Ledger) with(name string, slot Slot) Ledger {
	l.Slots = maps.Clone(l.Slots)
	if l.Slots == nil {
		l.Slots = map[string]Slot{}
	}
	l.Slots[name] = slot
	return l
}

// AfterReport gives the ledger of an agent that has started a pod, and sent a report of that revision.
func (l Ledger) AfterReport(claim events.Claim, revision uint64) Ledger {
	l.Incarnation = max(l.Incarnation, uint32(revision>>incarnationShift))
	return l.with(claim.Slot, Slot{MinEpoch: claim.Epoch, Claim: claim, Started: true})
}

// A Disk keeps a ledger. Load gives the zero Ledger if none was ever saved.
type Disk interface {
	Load() (Ledger, error)
	// Save returns once the ledger would survive a power cut.
	Save(Ledger) error
}

// A File is the path of a Disk.
type File string

// Load implements Disk.
func (f File) Load() (Ledger, error) {
	var ledger Ledger
	err := durable.ReadJSON(string(f), &ledger)
	if errors.Is(err, fs.ErrNotExist) {
		return ledger, nil
	}
	if err != nil {
		return Ledger{}, fmt.Errorf("read the ledger %s: %w", f, err)
	}
	if ledger.Format != ledgerFormat {
		return Ledger{}, fmt.Errorf("the ledger %s has format %d, and this build reads format %d", f, ledger.Format, ledgerFormat)
	}
	return ledger, nil
}

// Save implements Disk.
func (f File) Save(ledger Ledger) error {
	ledger.Format = ledgerFormat
	data, err := json.Marshal(ledger)
	if err != nil {
		return err
	}
	err = durable.WriteFile(string(f), data)
	if isFull(err) && os.Remove(f.reserve()) == nil {
		err = durable.WriteFile(string(f), data)
	}
	if info, statErr := os.Stat(f.reserve()); err == nil && (statErr != nil || info.Size() < reserveBytes) {
		_ = os.WriteFile(f.reserve(), make([]byte, reserveBytes), 0o600) // the next save tries again
	}
	// The name of the temporary file would make each failure a new problem for the controller to commit.
	if isFull(err) {
		return fmt.Errorf("write the ledger %s: %w", f, syscall.ENOSPC)
	}
	return err
}

// reserve is a file that makes way for the ledger on a full disk, so that pods can still be removed.
func (f File) reserve() string { return string(f) + ".reserve" }

const reserveBytes = 128 << 10

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// Memory is a Disk for cells that are themselves only in memory.
type Memory struct {
	mu     sync.Mutex
	ledger Ledger
}

// Load implements Disk.
func (m *Memory) Load() (Ledger, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ledger, nil
}

// Save implements Disk.
func (m *Memory) Save(ledger Ledger) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ledger = ledger
	return nil
}
