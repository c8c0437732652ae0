package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var shipped = []platform{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "arm64"}}

// packed gives the directory of a release whose programs only hold their platform and name.
func packed(t *testing.T, mode os.FileMode) string {
	r := release{version: "v1.2.3", platforms: shipped, out: t.TempDir(), built: t.TempDir()}
	for _, p := range r.platforms {
		for _, name := range p.programs() {
			if err := errors.Join(os.MkdirAll(r.program(p, ""), 0o700),
				os.WriteFile(r.program(p, name), []byte(p.String()+"/"+name), mode)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := r.pack(); err != nil {
		t.Fatal(err)
	}
	return r.out
}

func TestAnArchiveHasTheProgramOfEachOtherLinux(t *testing.T) {
	t.Chdir("../../..")
	out := packed(t, 0o600)
	for p, want := range map[platform]map[string]string{
		shipped[0]: {"cellactor": "linux-amd64/cellactor", "cellactor-kubelet": "linux-amd64/cellactor-kubelet",
			"cellactor-linux-arm64": "linux-arm64/cellactor"},
		shipped[1]: {"cellactor": "linux-arm64/cellactor", "cellactor-kubelet": "linux-arm64/cellactor-kubelet",
			"cellactor-linux-amd64": "linux-amd64/cellactor"},
		shipped[2]: {"cellactor": "darwin-arm64/cellactor", "cellactor-linux-amd64": "linux-amd64/cellactor",
			"cellactor-linux-arm64": "linux-arm64/cellactor"},
	} {
		top := filepath.Join(out, "cellactor-v1.2.3-"+p.String())
		if said, err := exec.CommandContext(t.Context(), "tar", "xzf", top+".tar.gz", "-C", out).CombinedOutput(); err != nil || len(said) > 0 {
			t.Fatalf("tar: %v: %s", err, said)
		}
		got := map[string]string{}
		programs, _ := filepath.Glob(filepath.Join(top, "bin", "*")) // Only a bad pattern fails.
		for _, program := range programs {
			got[filepath.Base(program)] = read(t, program)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", p, diff)
		}
	}
}

func TestOnlyTheBytesOfAFileCount(t *testing.T) {
	t.Chdir("../../..")
	first, second := read(t, packed(t, 0o600)+"/SHA256SUMS"), read(t, packed(t, 0o755)+"/SHA256SUMS")
	if first != second || strings.Count(first, "\n") != 5 {
		t.Errorf("want the same three archives and two images, but got\n%s\nand\n%s", first, second)
	}
}

func TestOutsideACheckoutNothingIsPacked(t *testing.T) {
	r := release{platforms: shipped, out: t.TempDir()}
	if err := r.pack(); err == nil || !strings.Contains(err.Error(), "top of a checkout") {
		t.Errorf("got %v", err)
	}
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
