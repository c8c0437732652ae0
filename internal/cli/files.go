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
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/manifest"
)

const stdinPath = "-"

var manifestExtensions = []string{".yaml", ".yml", ".json"}

// An input is a pod to send, with its namespace settled.
type input struct {
	pod      *corev1.Pod
	warnings []string
	// origin says where it was written, in messages.
	origin string
}

func (in input) blame(err error) error { return fmt.Errorf("%s: %w", in.origin, err) }

func addFilenameFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVarP(paths, "filename", "f", nil, "a manifest, a directory of them, or - for standard input; may be repeated")
}

// readInputs reads every pod of every path, and reports all that is wrong.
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
		return nil, fmt.Errorf("no pod in %s", strings.Join(paths, ", "))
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

// readManifest gives up when ctx ends, as a terminal or a pipe may never do so.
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

func decodeInputs(file string, data []byte, namespace string) (inputs []input, failures []error) {
	objects, err := manifest.Split(data)
	if err != nil {
		return nil, []error{fmt.Errorf("%s: %w", file, err)}
	}
	for _, object := range objects {
		in := input{origin: file}
		if len(objects) > 1 {
			in.origin += ": " + object.String()
		}
		decoded, err := object.Pod()
		if err != nil {
			failures = append(failures, in.blame(err))
			continue
		}
		pod := decoded.Pod
		if namespace != "" && pod.Namespace != "" && pod.Namespace != namespace {
			failures = append(failures, in.blame(fmt.Errorf("metadata.namespace: is %q, but --namespace is %q", pod.Namespace, namespace)))
			continue
		}
		pod.Namespace = cmp.Or(pod.Namespace, namespace, commands.DefaultNamespace)
		in.pod, in.warnings = pod, decoded.Warnings
		inputs = append(inputs, in)
	}
	return inputs, failures
}
