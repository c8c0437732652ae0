package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// runFiles is what run's flags send into a pod, and take out of it.
type runFiles struct {
	uploadFlags, namedFlags, producerFlags, cacheFlags, artifactFlags, downloadFlags []string
	gitIgnore                                                                        bool

	volumes   []corev1.Volume
	mounts    []corev1.VolumeMount
	uploads   []localInput
	named     []string
	artifacts []string
	downloads []download
}

type localInput struct{ local, volume string }

type download struct{ path, local string }

// notUploaded stands in a manifest for the name of an upload, which is known only once it has been made.
const notUploaded = "not-uploaded"

func (f *runFiles) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.uploadFlags, "upload", nil, "put a local file or directory into the container, as `LOCAL:PATH`")
	flags.BoolVar(&f.gitIgnore, "gitignore", false, gitIgnoreUsage)
	flags.StringArrayVar(&f.namedFlags, "from-upload", nil, "put the files of cellactor upload into the container, as `NAME:PATH`")
	flags.StringArrayVar(&f.producerFlags, "artifacts-of", nil,
		"wait for a pod, and put its artifacts into the container, as `pod/NAME:PATH`; for a Job, job/NAME:PATH")
	flags.StringArrayVar(&f.cacheFlags, "cache", nil, "a directory that a good run leaves to the next, as `KEY[,FALLBACK]:PATH`")
	flags.StringArrayVar(&f.artifactFlags, "artifact", nil, "save the file, directory or glob at `PATH` when the container ends")
	flags.StringArrayVar(&f.downloadFlags, "download", nil, "save an artifact and fetch it, after a failure too, as `PATH:LOCAL`")
}

// needAnEnd reports whether something is saved only when the container ends for good.
func (f *runFiles) needAnEnd() bool { return len(f.artifacts)+len(f.cacheFlags) > 0 }

// parse also checks the local paths, so that no job runs in vain.
func (f *runFiles) parse(workdir string) error {
	if f.gitIgnore && len(f.uploadFlags) == 0 {
		return errors.New("--gitignore needs --upload")
	}
	for _, flag := range []struct {
		name    string
		entries []string
		add     func(entry, workdir string) error
	}{
		{"upload", f.uploadFlags, f.addUpload}, {"from-upload", f.namedFlags, f.addNamed}, {"artifacts-of", f.producerFlags, f.addProducer},
		{"cache", f.cacheFlags, f.addCache}, {"artifact", f.artifactFlags, f.addArtifact}, {"download", f.downloadFlags, f.addDownload},
	} {
		for _, entry := range flag.entries {
			if err := flag.add(entry, workdir); err != nil {
				return fmt.Errorf("--%s %q: %w", flag.name, entry, err)
			}
		}
	}
	return nil
}

// inContainer gives the absolute form of a path.
func inContainer(name, workdir string) (string, error) {
	switch {
	case path.IsAbs(name):
		return path.Clean(name), nil
	case name == "":
		return "", errors.New("the path in the container is empty")
	case workdir == "" || strings.HasPrefix(name, "~"):
		return "", fmt.Errorf("the path in the container, %q, must be absolute, or relative to --workdir", name)
	}
	return path.Join(workdir, name), nil
}

// splitMount cuts at the last colon, since a local path may have others.
func splitMount(entry, form, workdir string) (source, at string, err error) {
	colon := strings.LastIndex(entry, ":/")
	if colon < 0 {
		colon = strings.LastIndex(entry, ":")
	}
	if colon <= 0 {
		return "", "", fmt.Errorf("write %s:PATH", form)
	}
	at, err = inContainer(entry[colon+1:], workdir)
	return entry[:colon], at, err
}

func (f *runFiles) mount(kind string, mount corev1.VolumeMount, attributes map[string]string) error {
	if mount.MountPath == "/" {
		return errors.New("the files cannot take the place of the container's root")
	}
	if slices.ContainsFunc(f.mounts, func(other corev1.VolumeMount) bool { return other.MountPath == mount.MountPath }) {
		return fmt.Errorf("another flag already puts files at %s", mount.MountPath)
	}
	mount.Name = fmt.Sprint(kind, "-", len(f.volumes)+1)
	source := corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: podspec.Driver, VolumeAttributes: attributes}}
	f.volumes, f.mounts = append(f.volumes, corev1.Volume{Name: mount.Name, VolumeSource: source}), append(f.mounts, mount)
	return nil
}

func (f *runFiles) addUpload(entry, workdir string) error {
	local, at, err := splitMount(entry, "LOCAL", workdir)
	if err != nil {
		return err
	}
	mount := corev1.VolumeMount{MountPath: at}
	switch info, err := os.Stat(local); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		mount.SubPath = filepath.Base(local)
		if strings.HasSuffix(entry, "/") || strings.HasSuffix(entry, ":.") || at == path.Clean(workdir) {
			mount.MountPath = path.Join(at, mount.SubPath)
		}
	case !info.IsDir():
		return fmt.Errorf("%s is neither a file nor a directory", local)
	}
	if err := f.mount("upload", mount, map[string]string{podspec.UploadAttribute: notUploaded}); err != nil {
		return err
	}
	f.uploads = append(f.uploads, localInput{local, f.volumes[len(f.volumes)-1].Name})
	return nil
}

func (f *runFiles) addNamed(entry, workdir string) error {
	name, at, err := splitMount(entry, "NAME", workdir)
	if err != nil {
		return err
	}
	name = strings.TrimPrefix(name, "upload/")
	f.named = append(f.named, name)
	return f.mount("upload", corev1.VolumeMount{MountPath: at}, map[string]string{podspec.UploadAttribute: name})
}

func (f *runFiles) addProducer(entry, workdir string) error {
	producer, at, err := splitMount(entry, "pod/NAME", workdir)
	if err != nil {
		return err
	}
	if !strings.Contains(producer, "/") {
		producer = "pod/" + producer
	}
	return f.mount("artifacts", corev1.VolumeMount{MountPath: at}, map[string]string{podspec.ArtifactsOfAttribute: producer})
}

func (f *runFiles) addCache(entry, workdir string) error {
	keys, at, err := splitMount(entry, "KEY", workdir)
	if err != nil {
		return err
	}
	key, fallback, hasFallback := strings.Cut(keys, ",")
	attributes := map[string]string{podspec.CacheAttribute: key}
	if hasFallback {
		attributes[podspec.FallbackAttribute] = fallback
	}
	return f.mount("cache", corev1.VolumeMount{MountPath: at}, attributes)
}

func (f *runFiles) addArtifact(entry, workdir string) error {
	name, err := inContainer(entry, workdir)
	switch {
	case err != nil:
		return err
	case strings.ContainsFunc(name, unicode.IsSpace):
		return errors.New("an artifact's path cannot have a space; write ? in its place, or name its directory")
	case !slices.Contains(f.artifacts, name):
		f.artifacts = append(f.artifacts, name)
	}
	return nil
}

func (f *runFiles) addDownload(entry, workdir string) error {
	remote, local, _ := strings.Cut(entry, ":")
	if local == "" {
		return errors.New("write PATH:LOCAL")
	}
	name, err := inContainer(remote, workdir)
	if err != nil {
		return err
	}
	f.downloads = append(f.downloads, download{name, local})
	return cmp.Or(f.addArtifact(name, ""), checkWritable(local, podspec.IsPattern(name) || strings.HasSuffix(remote, "/")))
}

// checkWritable makes nothing, since the path may lie in a directory that is yet to be uploaded.
func checkWritable(local string, needsDir bool) error {
	info, err := os.Stat(local)
	switch parent := filepath.Dir(filepath.Clean(local)); {
	case errors.Is(err, fs.ErrNotExist) && parent != filepath.Clean(local):
		return checkWritable(parent, true)
	case err != nil:
		return err
	case info.IsDir():
	case needsDir:
		return fmt.Errorf("%s is not a directory", local)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is neither a file nor a directory", local)
	default:
		return checkWritable(parent, true)
	}
	if err := unix.Access(local, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", local, err)
	}
	return nil
}

func (f *runFiles) addTo(pod *corev1.Pod) {
	pod.Spec.Volumes, pod.Spec.Containers[0].VolumeMounts = f.volumes, f.mounts
	words := strings.Fields(pod.Annotations[podspec.ArtifactsAnnotation])
	for _, name := range f.artifacts {
		if !slices.Contains(words, name) {
			words = append(words, name)
		}
	}
	if len(words) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, podspec.ArtifactsAnnotation, strings.Join(words, " "))
	}
}

// upload sends the local files, and puts the names that they get into the manifest.
func (f *runFiles) upload(cmd *cobra.Command, c *client.Client, pod *corev1.Pod, notes io.Writer) error {
	for _, input := range f.uploads {
		uploaded, err := sendUpload(cmd, c, input.local, client.UploadOptions{Namespace: pod.Namespace, GitIgnore: f.gitIgnore}, notes)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == input.volume })
		pod.Spec.Volumes[at].CSI.VolumeAttributes[podspec.UploadAttribute] = uploaded.Name
	}
	return nil
}
