package events

import "time"

// ClusterKey names the one entity that records what is done to the log itself, and each down.
var ClusterKey = Key{Kind: KindCluster, Name: "log"}

// ArchiveWritten says that a file holds every commit from From through Through. It
// precedes the removal of any of them.
type ArchiveWritten struct {
	// File is a name, without a directory.
	File    string `json:"file"`
	From    uint64 `json:"from"`
	Through uint64 `json:"through"`
	// Digest covers all history up to Through, as in a checkpoint.
	Digest string `json:"digest"`
}

// BackupBegun is recorded before a backup hands out the log, the secrets and the keys.
type BackupBegun struct{}

// Restored says that the commits before it come from a backup, so that the world
// may have moved on. The controller is paused until Resumed.
type Restored struct {
	TakenAt time.Time `json:"takenAt"`
	// Damage is set if there was no backup, and the log goes on without what it has lost.
	Damage string `json:"damage,omitempty"`
}

// Resumed ends the pause after a restore.
type Resumed struct{}

// DownBegun says that every pod is to be deleted and every cell ended. No pod is started until DownFinished.
type DownBegun struct{}

// DownFinished says that no pod and no cell is left.
type DownFinished struct{}

var clusterEvents = []Event{ArchiveWritten{}, BackupBegun{}, Restored{}, Resumed{}, DownBegun{}, DownFinished{}}

func (ArchiveWritten) event() {}
func (BackupBegun) event()    {}
func (Restored) event()       {}
func (Resumed) event()        {}
func (DownBegun) event()      {}
func (DownFinished) event()   {}
