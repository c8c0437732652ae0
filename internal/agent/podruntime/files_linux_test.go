package podruntime_test

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
	"github.com/cellactor/cellactor/internal/kube/podspec"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

var longAgo = time.Unix(1_000_000_000, 0)

func newFilesBench(t *testing.T) *bench {
	t.Parallel()
	testbed.NeedRoot(t)
	b := newBench(t)
	b.registry.PushBusybox(t)
	return b
}

func (b *bench) script(name, script string, mounts ...corev1.VolumeMount) corev1.Container {
	return corev1.Container{Name: name, Image: b.registry.Host + "/busybox:1", Command: []string{"sh", "-ec", script}, VolumeMounts: mounts}
}

func asUser(uid int64, c corev1.Container) corev1.Container {
	c.SecurityContext = &corev1.SecurityContext{RunAsUser: &uid}
	return c
}

func mountAt(volume string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: volume, MountPath: "/" + volume}
}

// treeOf takes "DIR/", "LINK>TARGET" and "FILE=CONTENT".
func treeOf(words ...string) filetree.Source {
	return func(sink filetree.Sink) error {
		for _, word := range words {
			name, content, isFile := strings.Cut(word, "=")
			entry := filetree.Entry{Path: name, Type: filetree.File, Mode: 0o640, Size: int64(len(content)), ModTime: longAgo}
			if link, target, isLink := strings.Cut(word, ">"); isLink {
				entry.Path, entry.Type, entry.Target, entry.Mode = link, filetree.Symlink, target, 0o777
			} else if !isFile {
				entry.Path, entry.Type, entry.Mode = strings.TrimSuffix(word, "/"), filetree.Dir, 0o750
			}
			if err := sink(entry, strings.NewReader(content)); err != nil {
				return err
			}
		}
		return nil
	}
}

// wordsOf undoes treeOf.
func wordsOf(source filetree.Source) string {
	var words []string
	err := source(func(entry filetree.Entry, content io.Reader) error {
		data, err := io.ReadAll(content)
		ends := map[filetree.Type]string{filetree.Dir: "/", filetree.Symlink: ">" + entry.Target, filetree.File: "=" + string(data)}
		words = append(words, entry.Path+strings.TrimSpace(ends[entry.Type]))
		return err
	})
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(words, " ")
}

// give adds a volume with one attribute, and stores its files.
func (b *bench) give(volume, attribute string, words ...string) events.Tree {
	scope := files.Uploads
	if attribute == podspec.CacheAttribute {
		scope = files.CacheScope(volume)
	}
	stored, err := files.Remote{Call: b.store.Call}.Save(b.Context(), scope, treeOf(words...))
	testbed.Must(b.T, err)
	source := &corev1.CSIVolumeSource{Driver: podspec.Driver, VolumeAttributes: map[string]string{attribute: volume}}
	spec := &b.workload.Pod.Spec
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{CSI: source}})
	b.workload.Inputs = append(b.workload.Inputs, events.Input{Volume: volume, From: attribute + "/" + volume, Trees: []events.Tree{stored}})
	return stored
}

func (b *bench) saves(artifacts string) {
	b.workload.Pod.Annotations = map[string]string{podspec.ArtifactsAnnotation: artifacts}
}

// wantResults takes the words of each artifact and cache, or a part of the reason for which it is missing after a "!".
func (b *bench) wantResults(want map[string]string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	got, store := map[string]string{}, files.Remote{Call: b.store.Call}
	for _, saved := range b.notes.Saved {
		got[saved.Path] = wordsOf(store.Open(b.Context(), saved.Tree))
	}
	for _, saved := range b.notes.CachesSaved {
		got[saved.Tree.Scope] = wordsOf(store.Open(b.Context(), saved.Tree))
	}
	for _, missing := range b.notes.Missing {
		got[missing.Path] = "!" + missing.Message
	}
	for _, missing := range b.notes.CachesNotSaved {
		got[missing.Volume] = "!" + missing.Message
	}
	if !maps.EqualFunc(got, want, func(got, want string) bool {
		return got == want || strings.HasPrefix(got, "!") && strings.HasPrefix(want, "!") && strings.Contains(got, want[1:])
	}) {
		b.Errorf("the results are\n%q\nwant\n%q", got, want)
	}
}

func TestInputsBelongToEachUserInTurnAndCachesAreSavedIfChanged(t *testing.T) {
	b := newFilesBench(t)
	one := corev1.VolumeMount{Name: "one", MountPath: "/one.txt", SubPath: "one.txt"}
	spec := b.define(corev1.RestartPolicyNever, asUser(1000, b.script("main", `
		stat -c '%n %u %a %Y' /src/a /src/empty; stat -c %u /src /src/made; readlink /src/link
		echo >> /src/a; echo >> /one.txt; cat /one.txt; ls /broken; echo 2 > /warm/new; touch /fixed/x 2>/dev/null || echo read-only`,
		mountAt("src"), one, mountAt("warm"), mountAt("same"), mountAt("broken"), mountAt("fixed"))))
	spec.InitContainers = []corev1.Container{asUser(500, b.script("init", "stat -c %u /src/a; touch /src/made", mountAt("src")))}
	b.give("src", podspec.UploadAttribute, "./", "a=1", "empty/", "link>/etc/passwd")
	b.give("one", podspec.UploadAttribute, "one.txt=single")
	b.give("warm", podspec.CacheAttribute, "old=1")
	b.give("same", podspec.CacheAttribute, "d/", "d/f=1", "link>d")
	large := strings.Repeat("x", files.MaxBlob)
	b.give("broken", podspec.CacheAttribute, "a="+strings.ToUpper(large), "b="+large)
	b.store.Set(files.CacheScope("broken"), files.BlobOf([]byte(large)).Digest, nil)
	b.give("fixed", podspec.CacheAttribute, "f=1")
	spec.Volumes[len(spec.Volumes)-1].CSI.ReadOnly = new(true)
	b.workload.StartWithin = 40 * time.Millisecond
	b.storeOutage.Lock()
	b.start()
	b.await("the filling shows", func(status corev1.PodStatus) bool { return kubelet.IsPulling(status.InitContainerStatuses[0]) })
	b.storeOutage.Unlock()
	b.awaitSummary("Succeeded Completed:0")
	b.wantPrinted("init", 0, "500\n")
	b.wantPrinted("main", 0, "/src/a 1000 640 1000000000\n/src/empty 1000 750 1000000000\n1000\n1000\n/etc/passwd\nsingle\nread-only\n")
	b.wantResults(map[string]string{"cache/warm": "new=2 old=1", "cache/broken": ""})
	wantContains(t, fmt.Sprint(b.notes.CachesNotFilled), "[{broken ", "there is no blob")
}

func TestContainersWithDifferentUsersCanAllWriteAnInput(t *testing.T) {
	b := newFilesBench(t)
	meet := func(own, other string) string {
		return fmt.Sprintf("touch /work/%s; until [ -e /work/%s ]; do sleep 0.01; done; echo >> /src/d/a; stat -c %%u:%%g /src/d/a", own, other)
	}
	spec := b.define(corev1.RestartPolicyNever,
		asUser(1000, b.script("a", meet("a", "b"), mountAt("src"))), asUser(2000, b.script("b", meet("b", "a"), mountAt("src"))))
	spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(77))}
	b.give("src", podspec.UploadAttribute, "d/", "d/a=1")
	b.start()
	b.awaitSummary("Succeeded Completed:0 Completed:0")
	b.wantPrinted("b", 0, "1000:77\n")
}

func TestAPodWhoseInputCannotBeHadFailsAtOnce(t *testing.T) {
	for want, spoil := range map[string]func(*bench, events.Tree){
		"there is no blob": func(b *bench, stored events.Tree) { b.store.Set(stored.Scope, stored.Digest, nil) },
		"limit on ephemeral-storage": func(b *bench, _ events.Tree) {
			b.workload.Pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("2")}
		},
	} {
		t.Run(want, func(t *testing.T) {
			b := newFilesBench(t)
			b.define(corev1.RestartPolicyAlways, b.script("main", "true", mountAt("src")))
			b.saves("/out")
			spoil(b, b.give("src", podspec.UploadAttribute, "a=123"))
			b.start()
			status := b.await("it ends", final)
			wantContains(t, string(status.Phase)+status.Reason+status.Message, "FailedInputUnavailable", "upload/src", want)
			b.wantResults(map[string]string{"/out": "!never started"})
		})
	}
}

func TestArtifactsAreWhatTheContainerSaw(t *testing.T) {
	b := newFilesBench(t)
	nodes := filepath.Join(t.TempDir(), "of-the-node")
	testbed.Must(t, os.WriteFile(nodes, []byte("private"), 0o600))
	spec := b.define(corev1.RestartPolicyNever, b.script("main", `
		mkdir -p /out/sub /work/deep/er; echo 1 > /out/a.xml; echo 2 > /work/deep/er/b.xml; echo 3 > /work/c.txt; mkfifo /out/pipe
		ln -s /work/deep /alias; ln -s /etc/passwd /out/link; ln -s '`+nodes+`' /escape; ln -s /out/token /sneak
		seq 1000 > /big; echo 4 > /warm/new; exit 3`, corev1.VolumeMount{Name: "token", MountPath: "/out/token"}, mountAt("warm")))
	name := corev1.DownwardAPIVolumeFile{Path: "name", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "token", VolumeSource: corev1.VolumeSource{
		DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{name}},
	}})
	b.give("warm", podspec.CacheAttribute)
	want := map[string]string{
		"/out":           "out/ out/a.xml=1 out/link>/etc/passwd out/sub/",
		"/alias":         "alias/ alias/er/ alias/er/b.xml=2",
		"/alias/*/*.xml": "alias/er/b.xml=2", "/work/**/*.{xml,txt}": "work/c.txt=3 work/deep/er/b.xml=2",
		"/work/d*": "work/deep/ work/deep/er/ work/deep/er/b.xml=2", "/*/a.xml": "out/a.xml=1", "/nothing/*": "", "/work/*.none": "",
		"/absent": "!does not exist", "/escape": "!does not exist", "/out/pipe": "!not a file", "/big": "!files.maxPerPod",
		"/sneak": "!never saved", "/out/token/name": "!never saved", "/proc/version": "!never",
	}
	b.saves(strings.Join(slices.Sorted(maps.Keys(want)), " "))
	b.workload.MaxFileBytes = 100
	b.start()
	b.awaitSummary("Failed Error:3")
	b.wantResults(want)
}

func TestAStopOrADeadlineDuringTheSaveChangesNothing(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", "echo 1 > /a"))
	b.saves("/a")
	b.storeOutage.Lock()
	b.start()
	b.awaitSummary("Running Completed:0")
	b.workload.Pod, b.workload.Revision = b.workload.Pod.DeepCopy(), 1
	b.workload.Pod.Spec.ActiveDeadlineSeconds = new(int64(0))
	b.runtime.Update(b.workload)
	b.runtime.Stop(b.workload.Claim, 0)
	if !b.runtime.Busy() {
		t.Error("a save does not count as work")
	}
	b.storeOutage.Unlock()
	b.awaitSummary("Succeeded Completed:0")
	b.wantResults(map[string]string{"/a": "a=1"})
	if !b.notes.EndedFirst {
		t.Error("the stop passes for the cause of the end")
	}
}

func TestRemoveEndsASave(t *testing.T) {
	b := newFilesBench(t)
	b.define(corev1.RestartPolicyNever, b.script("main", "echo 1 > /a"))
	b.saves("/a")
	b.storeOutage.Lock()
	b.start()
	b.awaitSummary("Running Completed:0")
	b.remove()
	b.wantResults(map[string]string{"/a": "!was removed"})
}

func TestAContainerThatWaitsToRestartHasItsLastRunSaved(t *testing.T) {
	t.Parallel()
	b := newStage(t).bench
	spec := b.define(corev1.RestartPolicyAlways,
		b.script("main", "echo >> /work/runs; wc -l < /work/runs > /a; rm /src/*; exit 1", mountAt("src")))
	spec.InitContainers = []corev1.Container{b.script("init", "echo early > /src/f", mountAt("src"))}
	b.give("src", podspec.UploadAttribute)
	b.saves("/a init:/src/f")
	b.start()
	b.awaitSummary("Running CrashLoopBackOff")
	b.runtime.Stop(b.workload.Claim, 0)
	b.awaitSummary("Failed Error:1")
	b.wantResults(map[string]string{"/a": "a=2", "/src/f": "src/f=early"})
	if b.notes.EndedFirst {
		t.Error("the stop does not pass for the cause of the end")
	}
}

func TestASwappedPathNeverLeadsToTheNode(t *testing.T) {
	b := newFilesBench(t)
	outside := t.TempDir()
	testbed.Must(t, os.WriteFile(filepath.Join(outside, "f"), []byte("private"), 0o600))
	b.run(corev1.RestartPolicyNever, b.script("main", "cd /work; mkdir real; echo own > real/f; ln -s '"+outside+"' far; "+
		"ln -s '../../../../../../../../../../../.."+outside+"' near; echo up; "+
		"while true; do for p in real far near; do mv $p d; mv d $p; done; done"))
	b.awaitPrinted("main", "up")
	for own, tries := 0, 0; own < 5 || tries < 100; tries++ {
		got := b.copyOut("/work/d") + b.copyOut("/work/d/f") + b.copyOut("/work")
		if strings.Contains(got, "private") {
			t.Fatalf("the copy has %q", got)
		}
		own += strings.Count(got, "f=own")
	}
}
