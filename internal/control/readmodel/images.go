package readmodel

import (
	"github.com/cellactor/cellactor/actors/loadedimage"
	"github.com/cellactor/cellactor/events"
)

// LoadedImages gives those of the images that have been loaded, by their names as given. It is nil if there are none.
func (s *Store) LoadedImages(names ...string) (loaded map[string]events.LoadedImage) {
	if s.Images.Len() == 0 {
		return nil
	}
	for _, name := range names {
		complete, err := loadedimage.Complete(name)
		if err != nil {
			continue // The node reports that.
		}
		if state := s.Images.Get(loadedimage.Key(complete)).State; state.Exists() {
			if loaded == nil {
				loaded = map[string]events.LoadedImage{}
			}
			loaded[name] = state.Image
		}
	}
	return loaded
}
