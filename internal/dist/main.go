// Command dist builds what is shipped, into the directory dist.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cellactor/cellactor/internal/dist/bareimage"
)

// unprivileged is the user that images without a system commonly run as.
const unprivileged = "65532:65532"

func main() {
	version := flag.String("version", "dev", "the version, which is also the image's tag")
	architectures := flag.String("arch", "amd64,arm64", "the architectures")
	dir := flag.String("o", "dist", "the directory")
	flag.Parse()
	for architecture := range strings.SplitSeq(*architectures, ",") {
		if err := buildImage(*dir, *version, architecture); err != nil {
			fmt.Fprintln(os.Stderr, "error:", err)
			os.Exit(1)
		}
	}
}

func buildImage(dir, version, architecture string) error {
	scratch, err := os.MkdirTemp("", "cellactor-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	program := filepath.Join(scratch, "cellactor-kubelet")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -X "+module+"/internal/program.version="+version, "-o", program, module+"/cmd/cellactor-kubelet")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture), os.Stderr
	if err := errors.Join(build.Run(), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	archive := filepath.Join(dir, "cellactor-kubelet-image-"+architecture+".tar")
	fmt.Println(archive)
	return bareimage.Write(archive, "cellactor-kubelet:"+version, architecture, unprivileged, program)
}

const module = "github.com/cellactor/cellactor"
