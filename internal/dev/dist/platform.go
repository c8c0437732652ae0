package main

import (
	"fmt"
	"os"
	"os/exec"
)

const module = "github.com/cellactor/cellactor"

// A platform is a GOOS and a GOARCH.
type platform struct{ system, architecture string }

func (p platform) String() string { return p.system + "-" + p.architecture }

func (p platform) isLinux() bool { return p.system == "linux" }

func (p platform) programs() []string {
	if p.isLinux() {
		return []string{mainProgram, virtualNode}
	}
	return []string{mainProgram}
}

// build compiles the platform's programs into dir.
func (p platform) build(version, dir string) error {
	build := exec.Command("go", "build", "-ldflags", "-s -X "+module+"/internal/system/program.version="+version, "-o", dir+"/")
	for _, program := range p.programs() {
		build.Args = append(build.Args, module+"/cmd/"+program)
	}
	// The builder's own settings would change the bytes, or the processors that can run them.
	build.Env = append(os.Environ(), "GOOS="+p.system, "GOARCH="+p.architecture,
		"GOFLAGS=-trimpath -buildvcs=false", "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("build for %s: %w", p, err)
	}
	return nil
}
