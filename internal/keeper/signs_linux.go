package keeper

import (
	"encoding/json"
	"os"
)

// PeakMemory is the most that the keeper's pods have had at a time, or 0. It asks
// their cgroup, since the keeper may be what is in trouble.
func (c *Client) PeakMemory() int64 {
	var r record
	if text, err := os.ReadFile(c.home.file(recordFile)); err != nil || json.Unmarshal(text, &r) != nil {
		return 0
	}
	return r.Cgroup.PeakMemory()
}

// OpenLog opens the log of a cell's keeper, for appending. The keeper bounds it.
func OpenLog(cellDir string) (*os.File, error) {
	h, err := openHome(cellDir)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	return h.openLog()
}

func (h home) openLog() (*os.File, error) {
	return os.OpenFile(h.file(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
