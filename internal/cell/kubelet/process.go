package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// maxExpandedBytes is more than Linux passes to a program. Without a limit, a few
// variables that each name the last one twice would fill any memory.
const maxExpandedBytes = 8 << 20

// ErrNoCommand says that neither the container nor its image has a command.
var ErrNoCommand = errors.New("no command specified: the image has no ENTRYPOINT or CMD, so the container needs a command")

// A Process is what a container runs.
type Process struct {
	Args []string
	Env  []string
	Dir  string
}

// NewProcess lays a container's settings over its image's. home is the home of
// the user who runs it.
func NewProcess(spec corev1.Container, image v1.Config, hostname, home string) (Process, error) {
	var env environment
	env.set("PATH", defaultPath)
	env.set("HOME", home)
	for _, entry := range image.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			env.set(name, value)
		}
	}
	env.set("HOSTNAME", hostname)

	// References see the container's own variables, and only those before them.
	own := expander{values: map[string]string{}}
	for _, variable := range spec.Env {
		value := own.expand(variable.Value)
		own.values[variable.Name] = value
		env.set(variable.Name, value)
	}
	command, args := own.expandAll(spec.Command), own.expandAll(spec.Args)
	if own.grown > maxExpandedBytes {
		return Process{}, fmt.Errorf("$(VAR) references in env, command and args expand to more than %d MiB", maxExpandedBytes>>20)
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
	dir := path.Join("/", cmp.Or(spec.WorkingDir, image.WorkingDir))
	return Process{Args: slices.Concat(command, args), Env: env.entries, Dir: dir}, nil
}

// An environment keeps each variable where it was first set, with its last value.
type environment struct {
	entries []string
	index   map[string]int
}

func (e *environment) set(name, value string) {
	if i, ok := e.index[name]; ok {
		e.entries[i] = name + "=" + value
		return
	}
	if e.index == nil {
		e.index = map[string]int{}
	}
	e.index[name] = len(e.entries)
	e.entries = append(e.entries, name+"="+value)
}

type expander struct {
	values map[string]string
	grown  int
}

func (e *expander) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = e.expand(text)
	}
	return expanded
}

// expand replaces $(NAME) where NAME is known, and $$ with $.
func (e *expander) expand(text string) string {
	var out strings.Builder
	closable := true
	for e.grown <= maxExpandedBytes {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			break
		}
		if closable && strings.HasPrefix(after, "(") {
			var name, rest string
			if name, rest, closable = strings.Cut(after[1:], ")"); closable {
				out.WriteString(e.valueOf(name))
				text = rest
				continue
			}
		}
		out.WriteByte('$')
		text = strings.TrimPrefix(after, "$")
	}
	return out.String()
}

func (e *expander) valueOf(name string) string {
	value, known := e.values[name]
	if !known {
		return "$(" + name + ")"
	}
	e.grown += len(value)
	return value
}
