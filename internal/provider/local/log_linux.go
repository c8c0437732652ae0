package local

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"time"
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
		_ = os.WriteFile(path+".1", tail(path, maxLogBytes), 0o600)
		_ = os.Truncate(path, 0)
	}
}

func logTail(dir string) string {
	return string(bytes.TrimSpace(tail(filepath.Join(dir, logFile), logTailBytes)))
}

// tail gives as much of a file's last bytes as can be read.
func tail(path string, size int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-size, io.SeekEnd) // a shorter file is read from its start
	text, _ := io.ReadAll(io.LimitReader(file, size))
	return text
}
