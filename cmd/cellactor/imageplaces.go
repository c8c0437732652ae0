package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/frontend/cli"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/locate"
)

// imagePlaces are where the image commands work. At least one is set.
type imagePlaces struct {
	// controller is nil if none runs for the data directory, as on a host.
	controller *client.Client
	// dir is empty if the controller's files are out of reach.
	dir datadir.Dir
}

func findImagePlaces(cmd *cobra.Command, globals *cli.Globals) (places imagePlaces, err error) {
	if places.dir, err = cacheOwner(cmd, globals); err != nil {
		return places, err
	}
	if places.dir != "" {
		if _, err := locate.InDataDir(string(places.dir)); err != nil || !places.dir.InUse() {
			return places, nil //nolint:nilerr // The cache needs no controller.
		}
	}
	places.controller, err = globals.Connect(cmd.Context())
	return places, err
}

// cacheOwner gives the data directory of the controller that the other commands would talk to, or "" if that is elsewhere.
func cacheOwner(cmd *cobra.Command, globals *cli.Globals) (datadir.Dir, error) {
	dir, err := globals.DataDir()
	url, key := os.Getenv(locate.EnvURL), os.Getenv(locate.EnvKey)
	if url == "" || cmd.Flag("data-dir").Value.String() != "" {
		return dir, err
	}
	// After cellactor env, the key lies in the data directory.
	for _, dir := range []datadir.Dir{datadir.Dir(filepath.Dir(filepath.Dir(key))), dir} {
		served, err := locate.InDataDir(string(dir))
		if err == nil && served.URL == url && (key == dir.AdminKey() || dir.InUse()) {
			return dir, nil
		}
	}
	return "", nil
}

func (p imagePlaces) loaded(ctx context.Context) ([]commands.Image, error) {
	if p.controller == nil {
		return nil, nil
	}
	return p.controller.Images(ctx)
}

// list shows a loaded image once, even if the cache has a copy.
func (p imagePlaces) list(ctx context.Context) (entries []image.Entry, err error) {
	loaded, err := p.loaded(ctx)
	if err == nil && p.dir != "" {
		entries, err = image.List(p.dir.Images())
	}
	for _, tag := range loaded {
		for _, variant := range tag.Variants {
			at := slices.IndexFunc(entries, func(e image.Entry) bool { return e.ID == variant.ID && (e.LoadedBy != "" || !e.Loaded) })
			if at < 0 {
				at, entries = len(entries), append(entries, image.Entry{ID: variant.ID})
			}
			e := &entries[at]
			e.Names, e.Architecture, e.Bytes = append(e.Names, image.Familiar(tag.Name)), variant.Architecture, variant.Tree.Size
			e.Loaded, e.LoadedBy, e.Lost, e.InUse = true, tag.LoadedBy, e.Lost || tag.Lost, e.InUse || tag.InUse
		}
	}
	slices.SortStableFunc(entries, func(a, b image.Entry) int { return a.LastUsed.Compare(b.LastUsed) })
	return entries, err
}

// remove takes a name or an ID out of both places, or an older image of the cache's would take a removed one's place.
func (p imagePlaces) remove(ctx context.Context, name string) error {
	loaded, err := p.loaded(ctx)
	if err != nil {
		return err
	}
	hasID := func(variant events.ImageVariant) bool { return image.IsShortFor(name, variant.ID) }
	loaded = slices.DeleteFunc(loaded, func(tag commands.Image) bool {
		return image.Familiar(tag.Name) != image.Familiar(name) && !slices.ContainsFunc(tag.Variants, hasID)
	})
	for _, tag := range loaded {
		if _, err := p.controller.DeleteImage(ctx, tag.Name, client.WriteOptions{}); err != nil {
			return fmt.Errorf("cannot remove image %q: %w", name, err)
		}
	}
	switch {
	case p.dir == "" && len(loaded) == 0:
		return fmt.Errorf("no image %q has been loaded", name)
	case p.dir == "":
		return nil
	}
	if err := image.Remove(ctx, p.dir.Images(), name); err != nil && (len(loaded) == 0 || !errors.Is(err, image.ErrAbsent)) {
		return err
	}
	for _, tag := range loaded {
		for _, variant := range tag.Variants {
			image.DropCopy(ctx, p.dir.Images(), variant.ID)
		}
	}
	return nil
}
