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
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/manifest"
)

const stdinPath = "-"

var manifestExtensions = []string{".yaml", ".yml", ".json"}

// An input is an object to send, with its namespace settled.
type input struct {
	kind events.Kind
	// One of pod, values and set is set, and meta is its own.
	pod      *corev1.Pod
	values   *manifest.Values
	set      *appsv1.DaemonSet
	meta     *metav1.ObjectMeta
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
		if err := in.decode(object, namespace); err != nil {
			failures = append(failures, in.blame(err))
		} else {
			inputs = append(inputs, in)
		}
	}
	return inputs, failures
}

func (in *input) decode(object manifest.Object, namespace string) error {
	switch in.kind = manifest.KindOf(object); in.kind {
	case events.KindDaemonSet:
		decoded, err := object.DaemonSet()
		if err != nil {
			return err
		}
		in.set, in.meta, in.warnings = decoded.Set, &decoded.Set.ObjectMeta, decoded.Warnings
	case events.KindSecret, events.KindConfigMap:
		values, err := object.Values()
		if err != nil {
			return err
		}
		in.values, in.meta, in.warnings = &values, &values.Meta, values.Warnings
	default:
		decoded, err := object.Pod()
		if err != nil {
			return err
		}
		in.kind, in.pod, in.meta, in.warnings = events.KindPod, decoded.Pod, &decoded.Pod.ObjectMeta, decoded.Warnings
	}
	if own := in.meta.Namespace; namespace != "" && own != "" && own != namespace {
		return fmt.Errorf("metadata.namespace: is %q, but --namespace is %q", own, namespace)
	}
	in.meta.Namespace = cmp.Or(in.meta.Namespace, namespace, commands.DefaultNamespace)
	return nil
}
