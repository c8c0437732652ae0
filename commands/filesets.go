package commands

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/events"
)

const (
	// RecordUpload takes an Upload. Its reply has the upload's name.
	RecordUpload = "cell.cmd.upload.record"
	// ListUploads takes a List and gives a page of FileSets.
	ListUploads = "cell.query.upload.list"
	// FilesPrefix starts the subjects of the file store.
	FilesPrefix = "cell.files."
	// NoNamespace stands in a FilesSubject for what is in no namespace.
	NoNamespace = "_"
	// AutomaticPrefix starts the names of automatic uploads, and of no others.
	AutomaticPrefix = "auto-"
)

// FilesSubject is where a user asks the file store about a namespace.
func FilesSubject(namespace string) string {
	if namespace == "" {
		return FilesPrefix + NoNamespace
	}
	return FilesPrefix + namespace
}

// An Upload gives a name to a tree that has been sealed.
type Upload struct {
	Namespace string `json:"namespace,omitempty"`
	// Name is empty for an automatic upload, which gets its AutomaticName.
	Name string      `json:"name,omitempty"`
	Tree events.Tree `json:"tree"`
}

// AutomaticName gives the name of a tree's automatic upload.
func AutomaticName(tree events.Tree) string {
	const digits = 32
	sum := strings.TrimPrefix(tree.Digest, "sha256:")
	return AutomaticPrefix + sum[:min(len(sum), digits)]
}

// A FileSet is an upload or a cache, as get and list show it.
type FileSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Status FileSetStatus `json:"status"`
}

// FileSetStatus describes the current tree.
type FileSetStatus struct {
	Tree      events.Tree `json:"tree"`
	Automatic bool        `json:"automatic,omitempty"`
	// Generation counts the trees that it has had, and Pod made a cache's current one.
	Generation int         `json:"generation"`
	Pod        string      `json:"pod,omitempty"`
	StoredAt   metav1.Time `json:"storedAt"`
	UsedAt     metav1.Time `json:"usedAt"`
}

// GetPodFiles takes a Get and gives FilesOfPod.
const GetPodFiles = "cell.query.pod.files"

// FilesOfPod are the files of the pod that has or had a UID.
type FilesOfPod struct {
	UID string `json:"uid"`
	// Phase is the last that the pod had. More files may come until it is final.
	Phase corev1.PodPhase `json:"phase"`
	PodFiles
}
