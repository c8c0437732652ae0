package kubelet

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// ErrNoCommand says that neither the container nor its image has a command.
var ErrNoCommand = errors.New("no command specified: the image has no ENTRYPOINT or CMD, so the container needs a command")

// A Process is what a container runs.
type Process struct {
	Args []string
	Env  []string
	Dir  string
}

// NewProcess lays a container's settings over its image's. If neither sets HOME,
// runc does, from the /etc/passwd that the container really has.
func NewProcess(spec corev1.Container, own Variables, image v1.Config, hostname string) (Process, error) {
	var env Variables
	env.set("PATH", defaultPath)
	for _, entry := range image.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			env.set(name, value)
		}
	}
	env.set("HOSTNAME", hostname)
	for _, name := range own.names {
		env.set(name, own.values[name])
	}

	// References see only the container's own variables.
	e := expander{values: own.values}
	command, args := e.expandAll(spec.Command), e.expandAll(spec.Args)
	if e.grown > maxExpandedBytes {
		return Process{}, errTooLarge
	}
	if len(command) == 0 {
		if len(args) == 0 {
			args = image.Cmd
		}
		// ENTRYPOINT [""] is how an image drops the one that it inherited.
		if !slices.Equal(image.Entrypoint, []string{""}) {
			command = image.Entrypoint
		}
	}
	if len(command)+len(args) == 0 {
		return Process{}, ErrNoCommand
	}
	p := Process{Args: slices.Concat(command, args), Dir: path.Join("/", cmp.Or(spec.WorkingDir, image.WorkingDir))}
	for _, name := range env.names {
		p.Env = append(p.Env, name+"="+env.values[name])
	}
	return p, nil
}
