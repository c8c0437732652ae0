package commands

import (
	"time"

	"github.com/cellactor/cellactor/events"
)

const (
	// RecordImage takes an events.LoadedImage whose trees have been sealed.
	RecordImage = "cell.cmd.image.record"
	// DeleteImage takes an ImageName.
	DeleteImage = "cell.cmd.image.delete"
	// ListImages gives Images.
	ListImages = "cell.query.image.list"
)

// An ImageName is a tag, as a pod would name it.
type ImageName struct {
	Name string `json:"name"`
}

// Images are all the loaded images.
type Images struct {
	Items []Image `json:"items"`
}

// An Image is a tag that has been loaded.
type Image struct {
	events.LoadedImage
	LoadedBy string    `json:"loadedBy"`
	LoadedAt time.Time `json:"loadedAt"`
	// InUse says that a pod needs it.
	InUse bool `json:"inUse,omitempty"`
	// Lost says that the file store lacks it, as after a restore.
	Lost bool `json:"lost,omitempty"`
}
