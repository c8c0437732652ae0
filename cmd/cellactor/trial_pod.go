package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/system/locate"
)

const (
	trialImage = "localhost/cellactor-trial:empty"
	probeName  = "probe"
	probePath  = "/cellactor"
)

var trialPodName = commands.Get{Namespace: commands.DefaultNamespace, Name: "trial"}

// A trialPod runs the cell's own copy of this program in an empty image, so it depends on no registry.
type trialPod struct {
	*trial
	cloud    provider.Examiner
	client   *client.Client
	marks    provider.Landmarks
	findings findings
}

func (p *trialPod) close() {
	if p.client != nil {
		p.client.Close()
	}
}

func (p *trialPod) startCell(ctx context.Context) (provider.Check, error) {
	if err := p.create(ctx); err != nil {
		return provider.Check{}, fmt.Errorf("make the pod: %w", err)
	}
	// One deadline is for the cloud to accept the start, and one for the boot.
	_, took, err := p.await(ctx, 2*p.Config.Deadlines.Boot.Duration, func(cells []protocol.NodeSummary) bool {
		at := slices.IndexFunc(cells, func(cell protocol.NodeSummary) bool { return cell.Starts > 0 })
		if at < 0 {
			return false
		}
		p.suspect = cells[at].Machine.ID
		return cells[at].Ready == corev1.ConditionTrue
	})
	return provider.Check{Found: fmt.Sprintf("%s joined again after %s", p.suspect, took)}, err
}

func (p *trialPod) create(ctx context.Context) error {
	address, err := locate.InDataDir(string(p.Dir))
	if err != nil {
		return err
	}
	address.Patience = time.Minute
	if p.client, err = client.Connect(address); err != nil {
		return err
	}
	if p.marks, err = p.cloud.Landmarks(ctx); err != nil {
		return err
	}
	nodes, err := p.client.Nodes(ctx, client.Selection{})
	if err != nil || len(nodes) == 0 {
		return cmp.Or(err, errors.New("the cells are gone"))
	}
	architecture := nodes[0].Labels[corev1.LabelArchStable]
	if err := p.loadImage(ctx, architecture); err != nil {
		return err
	}
	_, err = p.client.CreatePod(ctx, p.manifest(architecture), client.WriteOptions{})
	return err
}

func (p *trialPod) loadImage(ctx context.Context, architecture string) error {
	blank, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := tarball.Write(name.MustParseReference(trialImage), blank, &archive); err != nil {
		return err
	}
	return image.Send(ctx, p.client.FileStore(""), &archive, func(_ string, loaded events.LoadedImage) error {
		_, err := p.client.RecordImage(ctx, loaded, client.WriteOptions{})
		return err
	})
}

func (p *trialPod) manifest(architecture string) *corev1.Pod {
	program := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: p.marks.Program, Type: new(corev1.HostPathFile)}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: trialPodName.Namespace, Name: trialPodName.Name},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
			NodeSelector: map[string]string{corev1.LabelArchStable: architecture},
			Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			// The trial's pod is no part of a Kubernetes cluster whose name servers the configuration may name.
			DNSPolicy: corev1.DNSDefault,
			Volumes:   []corev1.Volume{{Name: "program", VolumeSource: program}},
			Containers: []corev1.Container{{
				Name: probeName, Image: trialImage,
				Command:      []string{probePath, "doctor", "--" + probeFlag, p.marks.Controller + "," + p.marks.Outside},
				VolumeMounts: []corev1.VolumeMount{{Name: "program", MountPath: probePath, ReadOnly: true}},
			}},
		},
	}
}

func (p *trialPod) run(ctx context.Context) (provider.Check, error) {
	var pod *corev1.Pod
	var said []byte
	var readErr error
	_, _, err := p.await(ctx, p.Config.Deadlines.Start.Duration, func([]protocol.NodeSummary) bool {
		pod, said, readErr = p.read(ctx)
		return readErr != nil || bytes.HasSuffix(said, []byte("}\n")) || podspec.IsFinal(pod.Status.Phase)
	})
	switch err = cmp.Or(err, readErr); {
	case err != nil:
		return provider.Check{}, err
	case json.Unmarshal(said, &p.findings) != nil:
		return provider.Check{}, fmt.Errorf("it gave no report: %s; it printed %q", describeEnd(pod), said)
	case p.findings.ControllerError != "":
		return provider.Check{}, fmt.Errorf("it does not reach the controller from its own address, %s: %s",
			pod.Status.PodIP, p.findings.ControllerError)
	case p.findings.Address != pod.Status.PodIP || p.findings.Address == pod.Status.HostIP:
		return provider.Check{}, fmt.Errorf("it sends from %s, but its address should be %s, and its cell's is %s",
			p.findings.Address, pod.Status.PodIP, pod.Status.HostIP)
	}
	return provider.Check{Found: "reaches the controller from its own address, " + p.findings.Address}, nil
}

// read gives the pod, and what it has printed so far.
func (p *trialPod) read(ctx context.Context) (pod *corev1.Pod, said []byte, err error) {
	pod, err = p.client.Pod(ctx, trialPodName)
	if err != nil || pod.Status.Phase == corev1.PodPending {
		return pod, nil, err
	}
	for piece, err := range p.client.Output(ctx, trialPodName, client.OutputOptions{Container: probeName}) {
		if err != nil && !podspec.IsFinal(pod.Status.Phase) { // A pod that has ended may never have had a container.
			return pod, nil, err
		}
		said = append(said, piece.Data...)
	}
	return pod, said, nil
}

func describeEnd(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil {
			return fmt.Sprintf("it ended with %d (%s)", ended.ExitCode, cmp.Or(ended.Message, ended.Reason))
		}
	}
	return fmt.Sprintf("its pod is %s (%s)", pod.Status.Phase, cmp.Or(pod.Status.Message, pod.Status.Reason))
}

func (p *trialPod) wayOut(context.Context) (provider.Check, error) {
	switch {
	case p.marks.Outside == "":
		return provider.Check{Problem: "was not tried, since the cloud's API is on this machine's loopback"}, nil
	case p.findings.OutsideError != "":
		return provider.Check{Fix: "pods need a name server, a route out of their subnet, and a security group that lets them out"},
			fmt.Errorf("the container does not reach %s: %s", p.marks.Outside, p.findings.OutsideError)
	}
	return provider.Check{Found: "the container reaches " + p.marks.Outside}, nil
}
