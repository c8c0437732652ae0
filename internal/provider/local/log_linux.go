package local

import (
	"bytes"
	"path/filepath"

	"github.com/cellactor/cellactor/internal/api/output/logtail"
)

const (
	logFile      = "agent.log"
	logTailBytes = 1 << 10
)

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
