package controller_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/api/journal"
	"github.com/cellactor/cellactor/internal/api/output"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// A depository is a fake bucket in which every part of every deposit is the same. Any use of a blob would panic.
type depository struct {
	filestore.Bucket
	filestore.Depository

	mu     sync.Mutex
	part   []byte
	opened []int
}

func (*depository) Name() string                                                 { return "fake" }
func (*depository) Check(context.Context) error                                  { return nil }
func (*depository) List(context.Context, func(filestore.Area, files.Blob)) error { return nil }
func (*depository) Depositors(context.Context) ([]string, error)                 { return nil, nil }
func (*depository) DeleteDeposit(context.Context, string, int) error             { return nil }

func (d *depository) OpenDeposit(_ context.Context, _ string, part int) (io.ReadCloser, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.part == nil {
		return nil, fs.ErrNotExist
	}
	d.opened = append(d.opened, part)
	return io.NopCloser(bytes.NewReader(d.part)), nil
}

// replace gives the parts that have been opened since the last time.
func (d *depository) replace(part []byte) (opened []int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	opened = d.opened
	d.part, d.opened = part, nil
	return opened
}

// startSpotJob gives a job whose start an agent has accepted.
func (r *rig) startSpotJob(instances func() []string) (commands.Reply, events.Claim) {
	agent, err := r.controller.ConnectAsCell("any")
	testbed.Must(r, err)
	r.Cleanup(agent.Close)
	_, err = agent.Subscribe(agentrpc.Subject("*", agentrpc.ToAgent, "*"), func(msg *nats.Msg) {
		agentrpc.Replier(msg)(protocol.AgentAnswer{Has: true}, nil)
	})
	testbed.Must(r, err)
	pod := manifest("name: job, annotations: {cellactor/launch-type: spot}", "Never", "echo")
	created := r.accept(commands.CreatePod, pod+"  nodeSelector: {kubernetes.io/arch: "+runtime.GOARCH+"}\n")
	testbed.Eventually(r, "the job may have started", func() bool {
		for _, id := range instances() {
			r.controller.Beat(id)
		}
		return len(eventsOf[events.StartAuthorized](r, "job")) > 0
	})
	return created, eventsOf[events.NodeChosen](r, "job")[0].Claim
}

func TestAHostileDepositIsBounded(t *testing.T) {
	// The store keeps eight chunks, whatever the limit is.
	const maxOutput = 8 * output.MaxChunkBytes
	bucket := &depository{}
	r, cloud := startOnEC2(t, func(o *setup) {
		o.Config.Files.S3, o.Config.Files.MaxPerPod = &config.S3{Bucket: "fake"}, resource.MustParse("1Gi")
		o.Config.Output.MaxPerPod = *resource.NewQuantity(maxOutput, resource.BinarySI)
		o.Config.Health.Heartbeat.Duration = 10 * time.Minute // No probe of the healthcheck's may open a part.
		o.Config.Health.UnknownAfter.Duration, o.Config.Health.LostAfter.Duration = time.Hour, time.Hour
		o.OpenBucket = func(context.Context, config.S3, string) (filestore.Bucket, error) { return bucket, nil }
	})
	r.logIn(r.options.Dir.AdminKey())
	created, claim := r.startSpotJob(func() (ids []string) {
		for _, instance := range cloud.Instances() {
			ids = append(ids, instance.ID)
		}
		return ids
	})
	resultOf := func(container string) []byte {
		ended := corev1.ContainerStatus{Name: container, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 7}}}
		ended.ContainerID = "cellactor://1-0"
		status := corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{ended}}
		return journal.OfResult(protocol.Report{Status: status})
	}
	own, result := []byte(journal.OfClaim(claim)), resultOf("main")
	// The first part is opened once for a look, and once to be read. These limits allow two parts.
	first, both := []int{0, 0}, []int{0, 0, 1}
	for name, c := range map[string]struct {
		part   []byte
		opened []int
	}{
		"no journal":             {append([]byte("garbage"), result...), first},
		"a record of 4 GiB":      {slices.Concat(own, []byte{'o', 0xff, 0xff, 0xff, 0xff}, result), first},
		"another pod's":          {append(journal.OfClaim(events.Claim{Pod: "other"}), result...), first},
		"a name of a file":       {append(journal.Abridge(own, []files.Place{{Size: 1, File: "admin.nk"}}), result...), first},
		"parts without end":      {own, both},
		"an unknown container's": {slices.Concat(own, resultOf("other")), both},
	} {
		bucket.replace(c.part)
		r.controller.CollectAgain(t, claim.Node)
		if opened := bucket.replace(nil); !slices.Equal(opened, c.opened) || len(eventsOf[events.PodFinished](r, "job")) > 0 {
			t.Fatalf("%s: the pod has finished, or the parts %v were opened in place of %v", name, opened, c.opened)
		}
	}

	// What is well formed, and beyond the pod's rights or limits, is dropped. The result still counts.
	data := bytes.Repeat([]byte("#"), output.MaxChunkBytes)
	upload := files.Request{Op: files.Put, Scope: files.Uploads, Blobs: []files.Blob{files.BlobOf(data)}, Data: data}
	part := slices.Concat(own, journal.OfFiles(upload))
	for offset := int64(0); offset < 2*maxOutput; offset += output.MaxChunkBytes {
		chunk := output.Chunk{Container: "main", Run: output.Run{Attempt: 1}, Offset: offset, Data: data}
		part = append(part, journal.OfOutput(chunk)...)
	}
	bucket.replace(append(part, result...))
	r.controller.CollectAgain(t, claim.Node)
	r.awaitPod(created, "it has failed", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	if kept := strings.Count(r.outputOf("job", client.OutputOptions{}), "#"); kept == 0 || kept > maxOutput || r.controller.FileBytes() > 0 {
		t.Errorf("the stores have %d bytes of output and %d of files", kept, r.controller.FileBytes())
	}
}
