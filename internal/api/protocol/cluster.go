package protocol

import (
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/reactor"
)

// RecordArchive is refused with Conflict unless the archive follows on from the last.
type RecordArchive struct{ events.ArchiveWritten }

// RecordBackup comes before a backup is handed out.
type RecordBackup struct{}

// EndPause comes last in a resume.
type EndPause struct{}

func (RecordArchive) To() reactor.Address { return events.ClusterKey }
func (RecordBackup) To() reactor.Address  { return events.ClusterKey }
func (EndPause) To() reactor.Address      { return events.ClusterKey }
