package commands

// The subjects about the log's archives.
const (
	// RecordArchive takes an Archive. The controller writes it, and frees the space of the entities whose
	// history ends in it. The answer is an Archiving and comes at once; repeat the command until that is Done.
	RecordArchive = "cell.cmd.cluster.archive"
	// GetArchive takes an ArchiveFile, and gives an ArchiveSize.
	GetArchive = "cell.query.archive.get"
	// ReadArchive takes an ArchiveRange, and gives an ArchivePage of the file's bytes.
	ReadArchive = "cell.query.archive.read"
	// SearchArchive takes an ArchiveSearch, and gives an ArchivePage of exported commits, one on each line.
	SearchArchive = "cell.query.archive.search"
)

// An Archive asks that every commit up to Through be archived. File, From and Digest are optional.
type Archive struct {
	// File replaces the name that the controller would choose.
	File string `json:"file,omitempty"`
	// From must follow the last archive.
	From    uint64 `json:"from,omitempty"`
	Through uint64 `json:"through"`
	// Digest must be that of the checkpoint at Through.
	Digest string `json:"digest,omitempty"`
	// TrustAbsent says that the earlier archives are safe, even if the controller does not have them.
	// Without it, the stream keeps the commits of an absent archive.
	TrustAbsent bool `json:"trustAbsent,omitempty"`
}

// Archiving is how far the controller is with an Archive.
type Archiving struct {
	// Closed counts the entities whose history is to leave the stream, and Freed counts how many have left.
	Closed int `json:"closed"`
	Freed  int `json:"freed"`
	// Dropped counts their commits.
	Dropped uint64 `json:"dropped"`
	Done    bool   `json:"done"`
	// BytesBefore and BytesAfter are the stream's size, once it is done.
	BytesBefore uint64 `json:"bytesBefore,omitempty"`
	BytesAfter  uint64 `json:"bytesAfter,omitempty"`
}

// An ArchiveFile names an archive, as its ArchiveWritten does.
type ArchiveFile struct {
	File string `json:"file"`
}

// ArchiveSize is the size of an archive that the controller has.
type ArchiveSize struct {
	Bytes int64 `json:"bytes"`
}

// An ArchiveRange asks for up to 1 MiB of a file.
type ArchiveRange struct {
	File   string `json:"file"`
	Offset int64  `json:"offset,omitempty"`
	// After, if set, takes the place of Offset. The page then starts with the frame that has the next commit.
	After uint64 `json:"after,omitempty"`
}

// An ArchiveSearch asks for the commits after a sequence whose entity has each of the parts that are set.
type ArchiveSearch struct {
	File      string `json:"file"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	After     uint64 `json:"after,omitempty"`
	// Offset is 0, or the Offset of the previous page.
	Offset int64 `json:"offset,omitempty"`
}

// An ArchivePage may have no data though there is more. Until it is Done, ask again with its Offset and After.
type ArchivePage struct {
	Data   []byte `json:"data,omitempty"`
	Offset int64  `json:"offset"`
	After  uint64 `json:"after,omitempty"`
	Done   bool   `json:"done"`
}
