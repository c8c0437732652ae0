package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

const stdinPath = "-"

var manifestExtensions = []string{".yaml", ".yml", ".json"}

// An input is an object to send, with its namespace settled.
type input struct {
	kind     kind.Info
	object   metav1.Object
	warnings []string
	// origin says where it was written, in messages.
	origin string
}

func (in input) blame(err error) error { return fmt.Errorf("%s: %w", in.origin, err) }

func addFilenameFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, "a manifest, a directory of them, or - for standard input; may be repeated")
}

// readInputs reads every object of every path, and reports all that is wrong.
func readInputs(cmd *cobra.Command, paths []string, namespace string) ([]input, error) {
	var inputs []input
	var failures []error
	for _, path := range paths {
		files, err := manifestFiles(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			data, err := readManifest(cmd.Context(), cmd.InOrStdin(), file)
			if err != nil {
				return nil, err
			}
			if file == stdinPath {
				file = "standard input"
			}
			decoded, errs := decodeInputs(file, data, namespace)
			inputs, failures = append(inputs, decoded...), append(failures, errs...)
		}
	}
	if len(inputs)+len(failures) == 0 {
		return nil, fmt.Errorf("no object in %s", strings.Join(paths, ", "))
	}
	return inputs, report(cmd.ErrOrStderr(), failures)
}

func manifestFiles(path string) ([]string, error) {
	if path == stdinPath {
		return []string{path}, nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		// Editors and macOS leave hidden files beside the real ones.
		name := entry.Name()
		if !entry.IsDir() && !strings.HasPrefix(name, ".") && slices.Contains(manifestExtensions, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no file that ends in %s", path, strings.Join(manifestExtensions, ", "))
	}
	return files, nil
}

// readManifest gives up when ctx ends, since reading a terminal or a pipe may block for ever.
func readManifest(ctx context.Context, stdin io.Reader, path string) ([]byte, error) {
	var data []byte
	read := func() (err error) {
		source := stdin
		if path != stdinPath {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			source = file
		}
		data, err = io.ReadAll(io.LimitReader(source, manifest.MaxFileBytes+1))
		return err
	}
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// maxFailures bounds the errors that are reported for one file.
const maxFailures = 100

func decodeInputs(file string, data []byte, namespace string) (inputs []input, failures []error) {
	var lastErr error
	for object, err := range manifest.Objects(data) {
		if err != nil {
			return nil, []error{fmt.Errorf("%s: %w", file, err)}
		}
		if len(failures) == maxFailures {
			return nil, append(failures, fmt.Errorf("%s: the rest is not checked, after %d errors", file, maxFailures))
		}
		in := input{origin: file + ": " + object.String()}
		if lastErr = in.decode(object, namespace); lastErr != nil {
			failures = append(failures, in.blame(lastErr))
		} else {
			inputs = append(inputs, in)
		}
	}
	// The file's name is enough for its only object.
	switch {
	case len(inputs)+len(failures) != 1:
	case lastErr != nil:
		failures[0] = input{origin: file}.blame(lastErr)
	default:
		inputs[0].origin = file
	}
	return inputs, failures
}

func (in *input) decode(object manifest.Object, namespace string) (err error) {
	in.kind = kindNamed(object.Kind)
	if r := in.kind.Resource; r == nil || r.Decode == nil || r.Type.Kind != object.Kind {
		in.kind = pod.Kind.Info // The pod decoder refuses every other kind with advice.
	}
	if in.object, in.warnings, err = in.kind.Resource.Decode(object); err != nil || !in.kind.Name.Namespaced() {
		return err
	}
	own := in.object.GetNamespace()
	if namespace != "" && own != "" && own != namespace {
		return fmt.Errorf("metadata.namespace: is %q, but --namespace is %q", own, namespace)
	}
	in.object.SetNamespace(cmp.Or(own, namespace, commands.DefaultNamespace))
	return nil
}
