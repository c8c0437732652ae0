package workload

import "github.com/cellactor/cellactor/events"

// LoadedImageKey is where Values have an events.LoadedImage as JSON. They answer a key of the kind events.KindImage
// whose name is an image of the pod's, and are Found if that has been loaded.
const LoadedImageKey = "image"

// A WarmImage is a loaded image that a node fetches before it has a pod.
type WarmImage struct {
	Node  string             `json:"node"`
	Image events.LoadedImage `json:"image"`
}
