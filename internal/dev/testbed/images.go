package testbed

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ProbeImage holds the program in ./probe as its entrypoint, so a container's
// args are that program's steps. It needs nothing but Go to build.
func ProbeImage(t testing.TB) v1.Image {
	t.Helper()
	return Image(t, v1.Config{Env: []string{"PATH=/bin"}, Entrypoint: []string{"probe"}}, ProbeLayer(t))
}

// A layer takes long to build and compress, so a test binary makes each once.
var probe, busybox struct {
	sync.Mutex
	layer v1.Layer
}

// ProbeLayer holds /bin/probe, and the users root and app (1500:1600, and in
// group 1700).
func ProbeLayer(t testing.TB) v1.Layer {
	t.Helper()
	probe.Lock()
	defer probe.Unlock()
	if probe.layer != nil {
		return probe.layer
	}
	path := filepath.Join(t.TempDir(), "probe")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path,
		"github.com/cellactor/cellactor/internal/dev/testbed/probe")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the probe: %v\n%s", err, said)
	}
	program, err := os.ReadFile(path)
	Must(t, err)
	probe.layer = Layer(t, append(skeleton(), File("bin/probe", 0o755, string(program)))...)
	return probe.layer
}

func skeleton() []Entry {
	var entries []Entry
	for _, dir := range []string{"bin", "etc", "root", "home", "home/app", "srv", "srv/old"} {
		entries = append(entries, Dir(dir, 0o755))
	}
	return append(entries,
		Dir("tmp", 0o1777),
		File("etc/passwd", 0o644, "root:x:0:0:root:/root:/bin/sh\napp:x:1500:1600:app:/home/app:/bin/sh\n"),
		File("etc/group", 0o644, "root:x:0:\napp:x:1600:\nextra:x:1700:app\n"),
		File("srv/gone", 0o644, "gone\n"), File("srv/kept", 0o644, "kept\n"), File("srv/old/a", 0o644, "a\n"),
	)
}

// WhiteoutLayer deletes /srv/gone, and leaves only b in /srv/old.
func WhiteoutLayer(t testing.TB) v1.Layer {
	t.Helper()
	return Layer(t,
		Dir("srv", 0o755), File("srv/.wh.gone", 0o644, ""),
		Dir("srv/old", 0o755), File("srv/old/.wh..wh..opq", 0o644, ""), File("srv/old/b", 0o644, "b\n"),
	)
}

func busyboxImages(t testing.TB) map[string]v1.Image {
	t.Helper()
	base := BusyboxLayer(t)
	return map[string]v1.Image{
		"busybox":         Image(t, v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sh"}}, base),
		"private/busybox": Image(t, v1.Config{Env: []string{"PATH=/bin", "PRIVATE=1"}, Cmd: []string{"sh"}}, base),
		"app": Image(t, v1.Config{
			Env:        []string{"PATH=/bin", "FROM_IMAGE=image", "SHADOWED=image"},
			Entrypoint: []string{"echo", "entry"}, Cmd: []string{"default"},
			User: "app", WorkingDir: "/srv", StopSignal: "SIGUSR1",
		}, base, WhiteoutLayer(t)),
	}
}

// BusyboxLayer has busybox and its commands in /bin.
func BusyboxLayer(t testing.TB) v1.Layer {
	t.Helper()
	busybox.Lock()
	defer busybox.Unlock()
	if busybox.layer != nil {
		return busybox.layer
	}
	path := NeedProgram(t, "busybox")
	if !isStatic(path) {
		Missing(t, fmt.Sprintf("a static busybox (busybox-static), which %s is not", path))
	}
	program, err := os.ReadFile(path)
	Must(t, err)
	applets, err := exec.Command(path, "--list").Output()
	Must(t, err)
	entries := append(skeleton(), File("bin/busybox", 0o755, string(program)))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, Symlink("bin/"+applet, "busybox"))
		}
	}
	busybox.layer = Layer(t, entries...)
	return busybox.layer
}

func isStatic(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer program.Close()
	return !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
