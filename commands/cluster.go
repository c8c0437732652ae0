package commands

// The subjects about the log itself.
const (
	// RecordArchive takes an Archive that is safely written, and frees the space of what has closed
	// in it. It answers at once with an Archiving, and is repeated until that is done.
	RecordArchive = "cell.cmd.cluster.archive"
	// ReadBackup takes a BackupPart, and its reply has the Data of that part.
	ReadBackup = "cell.cmd.cluster.backup"
	// Resume ends the pause after a restore, and its reply has the Differences that it
	// settled. A dry run only finds them.
	Resume = "cell.cmd.cluster.resume"
)

// An Archive is a file that holds every commit from From through Through.
type Archive struct {
	File    string `json:"file"`
	From    uint64 `json:"from"`
	Through uint64 `json:"through"`
	// Digest is that of the checkpoint at Through.
	Digest string `json:"digest"`
}

// Archiving is how far the controller is with an Archive.
type Archiving struct {
	// Closed counts the entities whose history is to go, and Freed those for which it has.
	Closed int `json:"closed"`
	Freed  int `json:"freed"`
	// Dropped counts their commits.
	Dropped uint64 `json:"dropped"`
	Done    bool   `json:"done"`
	// BytesBefore and BytesAfter are the stream's size, once it is done.
	BytesBefore uint64 `json:"bytesBefore,omitempty"`
	BytesAfter  uint64 `json:"bytesAfter,omitempty"`
}

// A BackupPart names the next part of a backup, or the last one again.
type BackupPart struct {
	// Recipient is an age public key, made for this backup alone. The parts, joined, are encrypted to it.
	Recipient string `json:"recipient"`
	// Part counts from 0. One with no data is the end.
	Part int `json:"part"`
}

// A Difference is one way in which the world differs from a restored log.
type Difference struct {
	// Object is as in pod/default/web.
	Object   string `json:"object"`
	Found    string `json:"found"`
	OnResume string `json:"onResume"`
}
