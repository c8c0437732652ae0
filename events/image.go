package events

import "fmt"

// A LoadedImage is what a tag stands for in the file store.
type LoadedImage struct {
	// Name is complete, as in docker.io/library/app:1.
	Name     string         `json:"name"`
	Variants []ImageVariant `json:"variants"`
}

// An ImageVariant is an image for one kind of CPU.
type ImageVariant struct {
	Architecture string `json:"architecture"`
	// CPU narrows the architecture, as v7 does arm.
	CPU string `json:"cpu,omitempty"`
	// ID is the digest of the configuration.
	ID string `json:"id"`
	// Tree has the configuration and the layers.
	Tree Tree `json:"tree"`
}

// ImageLoaded gives a tag an image, in place of any that it had.
type ImageLoaded struct {
	Image LoadedImage `json:"image"`
}

// ImageRemoved ends a tag.
type ImageRemoved struct {
	Name string `json:"name"`
}

var imageEvents = []Event{ImageLoaded{}, ImageRemoved{}}

func (ImageLoaded) event()  {}
func (ImageRemoved) event() {}

// Sentence describes the event.
func (e ImageLoaded) Sentence() string {
	text := "Loaded " + e.Image.Name
	for _, variant := range e.Image.Variants {
		text += fmt.Sprintf(", for %s as %s with %d bytes", variant.Architecture, variant.ID, variant.Tree.Size)
	}
	return text
}

// Sentence describes the event.
func (e ImageRemoved) Sentence() string { return "Removed " + e.Name }
