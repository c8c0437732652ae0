package gateway

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/cellactor/cellactor/actors/loadedimage"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// These keep the list of all images within one message.
const maxLoadedImages, maxVariants = 800, 2

var platformWord = regexp.MustCompile(`^[a-z0-9_.]{0,16}$`)

func checkVariants(variants []events.ImageVariant) error {
	if len(variants) == 0 || len(variants) > maxVariants {
		return commands.RefuseField("variants", "takes from 1 to %d", maxVariants)
	}
	for _, variant := range variants {
		switch {
		case variant.Tree.Scope != files.Images || !files.IsDigest(variant.Tree.Digest) || !files.IsDigest(variant.ID):
			return commands.RefuseField("variants", "each needs a tree in the scope %s, and digests of the form sha256:HEX", files.Images)
		case !platformWord.MatchString(variant.Architecture) || !platformWord.MatchString(variant.CPU):
			return commands.RefuseField("variants", "architecture and cpu are short words, such as arm and v7")
		}
	}
	return nil
}

func (u *Users) loadedImages() []*entity.Fold[loadedimage.State] {
	return u.Store.Images.Select(func(fold entity.Fold[loadedimage.State]) bool { return fold.State.Exists() })
}

func (u *Users) recordImage(c command, image events.LoadedImage) (_ pending, err error) {
	image.Name, err = loadedimage.Complete(image.Name)
	if err := cmp.Or(err, checkVariants(image.Variants), u.Closed()); err != nil {
		return nil, err
	}
	key := loadedimage.Key(image.Name)
	if !u.Store.Images.Get(key).State.Exists() && len(u.loadedImages()) >= maxLoadedImages {
		return nil, commands.Refuse(commands.TooLarge, "%d tags have been loaded, which is the limit; remove some", maxLoadedImages)
	}
	for _, variant := range image.Variants {
		if err := u.Files.Keep(c.ctx, "", variant.Tree, false); err != nil {
			return nil, err
		}
	}
	return u.ask(c, loadedimage.Load{UID: c.newUID(key), Image: image}), nil
}

func (u *Users) deleteImage(c command, image commands.ImageName) (pending, error) {
	name, err := loadedimage.Complete(image.Name)
	if err != nil {
		return nil, err
	}
	if user, used := u.imagesInUse()[name]; used {
		return nil, commands.Refuse(commands.Conflict, "a pod is using it: %s", user)
	}
	return u.ask(c, loadedimage.Remove{Name: name}), nil
}

// imagesInUse gives a pod for each loaded image that one needs.
func (u *Users) imagesInUse() map[string]events.Key {
	named := map[string]events.Key{}
	u.Store.Pods.Each(func(fold *entity.Fold[pod.State]) {
		// A pod that has finished may still be debugged.
		if s := fold.State; s.Exists() && (s.Final == nil || s.Attempt.Holds() && len(s.Pod.Spec.EphemeralContainers) > 0) {
			for _, image := range podspec.Images(s.Pod) {
				named[image] = fold.Key
			}
		}
	})
	users := map[string]events.Key{}
	for name, image := range u.Store.LoadedImages(slices.Collect(maps.Keys(named))...) {
		users[image.Name] = named[name]
	}
	return users
}

func (u *Users) listImages(command, struct{}) ([]byte, error) {
	list, users := commands.Images{Items: []commands.Image{}}, u.imagesInUse()
	for _, fold := range u.loadedImages() {
		s := fold.State
		image := commands.Image{LoadedImage: s.Image, LoadedBy: s.LoadedBy, LoadedAt: s.LoadedAt}
		_, image.InUse = users[s.Image.Name]
		image.Lost = slices.ContainsFunc(s.Image.Variants, func(variant events.ImageVariant) bool { return u.Files.Lacks("", variant.Tree) })
		list.Items = append(list.Items, image)
	}
	slices.SortFunc(list.Items, func(a, b commands.Image) int { return cmp.Compare(a.Name, b.Name) })
	return json.Marshal(list)
}

// loadedFor gives the loaded images that a claim's node may read. A pod whose attempt has ended may still be debugged.
func (c *Cells) loadedFor(claim events.Claim) map[string]events.LoadedImage {
	if s, held := c.holder(claim); held {
		return c.Store.LoadedImages(podspec.Images(s.Pod)...)
	}
	return c.Store.LoadedImages(c.imagesOf(claim)...)
}

// lookUpImage tells a node what one of its images stands for now.
func (c *Cells) lookUpImage(m agentrpc.Fetch, from *peer, reply reactor.Reply) error {
	if !from.logins.Allow() {
		return errTooFast
	}
	values := workload.Values{Revision: 1}
	if image, loaded := c.loadedFor(m.Claim)[m.Name]; loaded {
		text, err := json.Marshal(image)
		if err != nil {
			return err
		}
		values.Found, values.Data = true, map[string][]byte{workload.LoadedImageKey: text}
	}
	reply(values, nil)
	return nil
}

func (c *Cells) permitImage(claim events.Claim, request files.Request) error {
	isAskedFor := func(variant events.ImageVariant) bool { return variant.Tree == request.Tree }
	for _, image := range c.loadedFor(claim) {
		if request.Op == files.Get && slices.ContainsFunc(image.Variants, isAskedFor) {
			return nil
		}
	}
	return commands.Refuse(commands.Forbidden, "a node reads only what the tags of its pods or of a warm pool stand for now")
}
