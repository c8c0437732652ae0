//go:build e2e && linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

const planted = "planted-7f3a9c-value"

// disguises are the value, and its base64 at each of the three alignments.
func disguises(value string) []string {
	forms := []string{value}
	for offset := range 3 {
		whole := (len(value) - offset) / 3 * 3
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value[offset:offset+whole])))
	}
	return forms
}

func holdsPlanted(text string) bool {
	for _, form := range disguises(planted) {
		if strings.Contains(text, form) {
			return true
		}
	}
	return false
}

// plantedIn gives the files under root that hold the value: those on a disk, and
// those in memory.
func plantedIn(root string) (onDisk, inMemory []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		var where unix.Statfs_t
		if entry == nil || !entry.Type().IsRegular() {
			return nil
		}
		_ = unix.Statfs(path, &where) // A file that has just gone holds nothing.
		if data, _ := os.ReadFile(path); !holdsPlanted(string(data)) {
			return nil
		}
		if where.Type == unix.TMPFS_MAGIC {
			inMemory = append(inMemory, path)
		} else {
			onDisk = append(onDisk, path)
		}
		return nil
	})
	return onDisk, inMemory
}

func (s *site) applySecret(value string) {
	s.Helper()
	s.pipe("apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: "+value+"}\n", "apply", "-f", "-").ok()
}

func TestASecretReachesItsPodAndNothingElse(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		everything, err := s.connect().SubscribeSync("cell.>")
		testbed.Must(s, err)
		pod := s.script("web", corev1.RestartPolicyNever, `[ "$PASSWORD" = "$(cat /db/password)" ] && echo same`,
			`until grep -q changed /db/password; do usleep 50000; done`, "echo changed")
		main := &pod.Spec.Containers[0]
		main.Env = []corev1.EnvVar{{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}, Key: "password"},
		}}}
		main.VolumeMounts = []corev1.VolumeMount{{Name: "db", MountPath: "/db"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "db", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}}}}
		// runc quotes a command that it cannot find.
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: "quoted", Image: main.Image, Env: main.Env, Command: []string{"$(PASSWORD)"},
		})
		s.apply(pod)
		s.awaitPod("web", "waiting for its secret", func(pod *corev1.Pod) bool {
			waiting := pod.Status.ContainerStatuses[0].State.Waiting
			return waiting != nil && strings.Contains(waiting.Message, `"db"`)
		})

		s.applySecret(planted)
		pod = s.awaitPod("web", "started", func(pod *corev1.Pod) bool {
			return pod.Status.ContainerStatuses[0].State.Running != nil && pod.Status.ContainerStatuses[1].State.Terminated != nil
		})
		s.run("exec", "web", "-c", "main", "--", "grep", "-q", planted, "/db/password").ok()
		// The agent sees the cell's mounts, which hide from everybody else.
		onDisk, inMemory := plantedIn(fmt.Sprintf("/proc/%d/root%s", s.agentOf(pod.Spec.NodeName).Pid, s.data))
		if len(onDisk) > 0 || len(inMemory) == 0 {
			s.Errorf("the cell has the value on disk in %v, and in memory in %v", onDisk, inMemory)
		}

		s.applySecret("changed")
		s.awaitStage("web", commands.StageFinished)
		equal(s, "the output", s.run("logs", "web", "-c", "main").ok(), "same\nchanged\n")
		if onDisk, inMemory := plantedIn(string(s.data)); len(onDisk)+len(inMemory) > 0 {
			s.Errorf("the value is in %v %v", onDisk, inMemory)
		}
		told := map[string]string{
			"the controller's output": s.controller.stderr.String(), "the log": s.run("audit", "log", "-o", "jsonl").ok("ValuesApplied"),
			"the pod": s.run("get", "pod", "web", "-o", "yaml").ok("StartError"),
		}
		for pending, _, _ := everything.Pending(); pending > 0; pending-- {
			msg, err := everything.NextMsg(testbed.Timeout)
			testbed.Must(s, err)
			if strings.HasPrefix(msg.Subject, "cell.state.") || strings.HasPrefix(msg.Subject, "cell.events.") {
				told["a published message"] += string(msg.Data)
			}
		}
		for where, text := range told {
			if holdsPlanted(text) || text == "" || len(told) != 4 {
				s.Errorf("%s is empty, or holds the value:\n%s", where, text)
			}
		}
	})
}

func TestAChangedImageRestartsOnlyItsContainer(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		pod := s.script("web", corev1.RestartPolicyAlways, "trap 'exit 0' TERM", "echo from ${FROM_IMAGE:-busybox}", "sleep 3600 & wait")
		pod.Spec.Containers = append(pod.Spec.Containers, pod.Spec.Containers[0])
		pod.Spec.Containers[1].Name = "other"
		s.apply(pod)
		before := s.awaitPod("web", "ready", func(pod *corev1.Pod) bool {
			return pod.Status.ContainerStatuses[0].Ready && pod.Status.ContainerStatuses[1].Ready
		})

		pod.Spec.Containers[0].Image = s.registry.Host + "/app:1"
		s.apply(pod)
		after := s.awaitPod("web", "restarted", func(pod *corev1.Pod) bool {
			return pod.Status.ContainerStatuses[0].RestartCount == 1 && pod.Status.ContainerStatuses[0].Ready
		})
		equal(s, "the other container", encode(s, after.Status.ContainerStatuses[1]), encode(s, before.Status.ContainerStatuses[1]))
		s.background(program(), "logs", "-f", "web", "-c", "main").awaitOutput("from image")

		pod.Spec.Containers[0].WorkingDir = "/tmp"
		s.pipe(encode(s, pod), "apply", "-f", "-").exits(1, "spec.containers[0].workingDir")
	})
}
