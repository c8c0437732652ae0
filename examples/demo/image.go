package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/cellactor/cellactor/internal/dev/dist/bareimage"
)

// buildImage compiles ./hello, and writes it to archive as "docker save" would.
func buildImage(ctx context.Context, archive string) error {
	program := filepath.Join(filepath.Dir(archive), "hello")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s", "-o", program, "./examples/demo/hello")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", build, err, out)
	}
	return bareimage.Write(archive, "hello:demo", runtime.GOARCH, "", program)
}
