package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/cgroup"
	"github.com/cellactor/cellactor/internal/agent/podruntime/network"
	"github.com/cellactor/cellactor/internal/agent/podruntime/tree"
)

const (
	recordFile = "cell.json"
	podsDir    = "pods"
)

// A record says what a cell may have made outside its directory, before it has
// made it. It is the first file to come and the last to go.
type record struct {
	Cluster string         `json:"cluster"`
	Machine events.Machine `json:"machine"`
	Images  string         `json:"images"`
	// Owner marks the cell's links and cgroup, and is unique on the machine.
	Owner   string       `json:"owner"`
	Network network.Mode `json:"network"`
	Cgroup  cgroup.Group `json:"cgroup"`
	// Parent is measured by the controller, since a cell's namespaces hide some limits.
	Parent cgroup.Parent `json:"parent,omitzero"`
	// Agent is nil until one has been started.
	Agent *process `json:"agent,omitempty"`
}

func readRecord(dir string) (record, error) {
	path := filepath.Join(dir, recordFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return record{}, err
	}
	var r record
	if err := json.Unmarshal(text, &r); err != nil {
		return record{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return r, nil
}

func (r record) write(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, recordFile+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(r), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, recordFile))
}

func removePods(dir string) error { return tree.Remove(filepath.Join(dir, podsDir)) }
