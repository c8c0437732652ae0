package local

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"github.com/cellactor/cellactor/internal/logtail"
)

const (
	logFile      = "agent.log"
	maxLogBytes  = 1 << 20
	logTailBytes = 1 << 10
)

// boundLog keeps the agent's log short. The agent writes straight to the file,
// with no pipe between, so that the last words of a crash are kept.
func boundLog(dir string) {
	for range time.Tick(5 * time.Second) {
		rotateLog(dir)
	}
}

// rotateLog empties a long log, and keeps its end beside it if the disk allows.
func rotateLog(dir string) {
	path := filepath.Join(dir, logFile)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		_ = os.WriteFile(path+".1", logtail.Bytes(path, maxLogBytes), 0o600)
		_ = os.Truncate(path, 0)
	}
}

func logTail(dir string) string {
	return string(bytes.TrimSpace(logtail.Bytes(filepath.Join(dir, logFile), logTailBytes)))
}

// AgentLog implements provider.LogReader.
func (p *Provider) AgentLog(id string) string {
	if !machineID.MatchString(id) {
		return ""
	}
	return logtail.OfCrashed(filepath.Join(p.cellDir(id), logFile))
}
