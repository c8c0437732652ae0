package commands

// The subjects about the log itself.
const (
	// ReadBackup takes a BackupPart, and its reply has the Data of that part.
	ReadBackup = "cell.cmd.cluster.backup"
	// Resume ends the pause after a restore, and its reply lists the Differences that it settled. A dry run only lists them.
	Resume = "cell.cmd.cluster.resume"
)

// A BackupPart asks for the next part of a backup, or for the previous part again.
type BackupPart struct {
	// Recipient is an age public key, made for this backup alone. The parts, joined, are encrypted to it.
	Recipient string `json:"recipient"`
	// Part counts from 0. A part with no data ends the backup.
	Part int `json:"part"`
}

// A Difference is one way in which the world differs from a restored log.
type Difference struct {
	// Object is as in pod/default/web.
	Object   string `json:"object"`
	Found    string `json:"found"`
	OnResume string `json:"onResume"`
}

// Trusted is a user or a host that a restored log lets in, and that may have been removed since the backup.
type Trusted struct {
	// Object is as in user/ci or node/gpu-box.
	Object string `json:"object"`
	Key    string `json:"key"`
	// Access is a user's role and namespaces, or "host".
	Access string `json:"access"`
}
