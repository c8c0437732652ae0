package controller_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/filetree"
	"github.com/cellactor/cellactor/internal/system/objects"
)

func (r *rig) loadImage(name string, size int64) events.LoadedImage {
	r.Helper()
	tree := r.save(r.client.FileStore(""), files.Images, oneFile("config", size))
	image := events.LoadedImage{Name: name, Variants: []events.ImageVariant{{Architecture: "amd64", ID: tree.Digest, Tree: tree}}}
	_, err := r.client.RecordImage(r.Context(), image, client.WriteOptions{})
	testbed.Must(r, err)
	return image
}

func TestLoadedImagesStayAndAreReadOnlyByTheirPods(t *testing.T) {
	r := start(t, func(o *setup) {
		o.FileTimes, o.Config.Files.MaxAge.Duration, o.Config.Files.MaxPerPod = briefTimes, time.Second, resource.MustParse("1Mi")
	})
	ctx, write := t.Context(), client.WriteOptions{}
	read := func(store files.Remote, image events.LoadedImage) error {
		return store.List(ctx, image.Variants[0].Tree, func(filetree.Entry) error { return nil })
	}
	replaced := r.loadImage("app", 10)
	app, other := r.loadImage("docker.io/library/app:latest", 1<<20+1), r.loadImage("other:1", 20)
	r.restart()
	testbed.Eventually(t, "the replaced image has gone", func() bool { return read(r.client.FileStore(""), replaced) != nil })

	cell := r.standIn("{apiVersion: v1, kind: Pod, metadata: {name: user}, " +
		"spec: {restartPolicy: Never, containers: [{name: main, image: app, command: [serve]}]}}")
	testbed.Must(t, read(cell.Remote, app))
	r.wantRefusal(read(cell.Remote, other), commands.Forbidden, "a node reads only")
	_, err := cell.Save(ctx, files.Images, oneFile("config", 1))
	r.wantRefusal(err, commands.Forbidden, "a node reads only")
	_, err = r.client.DeleteImage(ctx, "app", write)
	r.wantRefusal(err, commands.Conflict, "pod/default/user")

	confined := r.as("confined", events.Operator, "default")
	confined.refuse(commands.Forbidden, commands.RecordImage, "name: app")
	confined.refuse(commands.Forbidden, commands.DeleteImage, "name: other:1")
	listed, err := confined.client.Images(ctx)
	if err != nil || len(listed) != 2 || !listed[0].InUse || listed[0].LoadedBy != "admin" || listed[1].InUse || listed[1].Lost {
		t.Errorf("the images are %+v, %v", listed, err)
	}
	r.refuse(commands.Invalid, commands.RecordImage, "name: Not An Image")
	r.refuse(commands.Invalid, commands.RecordImage, "name: empty")
	r.refuse(commands.NotFound, commands.DeleteImage, "name: absent")
	_, err = r.client.RecordImage(ctx, replaced, write)
	r.wantRefusal(err, commands.NotFound, "not in the file store")

	testbed.Must(t, cell.finish(workload.Results{}))
	r.accept(commands.DeleteImage, "name: app")
	testbed.Eventually(t, "the removed image has gone", func() bool { return read(r.client.FileStore(""), app) != nil })
	testbed.Must(t, read(r.client.FileStore(""), other))

	// A restore, too, leaves the log without the trees.
	js, err := jetstream.New(r.controller.Conn())
	testbed.Must(t, err)
	testbed.Must(t, js.DeleteStream(ctx, objects.StreamOf(filestore.ObjectBucket)))
	r.restart()
	isLost := func() bool {
		listed, err := r.client.Images(ctx)
		testbed.Must(t, err)
		return listed[0].Lost
	}
	testbed.Eventually(t, "the image shows as lost", isLost)
	r.loadImage("other:1", 20)
	if isLost() {
		t.Error("loading it again has not brought it back")
	}
}
