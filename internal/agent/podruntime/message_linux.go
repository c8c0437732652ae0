package podruntime

import (
	"errors"
	"os"
	"path"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cellactor/cellactor/internal/agent/podruntime/runc"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

// A messageFile takes a run's termination message. nil stands for none.
type messageFile struct{ file *os.File }

// mountMessageFile makes a file that any of the container's users can write.
func mountMessageFile(source, destination string, config *runc.Config) (*messageFile, error) {
	file, err := os.OpenFile(source, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	config.Mounts = append(config.Mounts, specs.Mount{
		Destination: path.Join("/", destination), Type: "bind", Source: source, Options: []string{"rbind", "rprivate"},
	})
	return &messageFile{file}, file.Chmod(0o666)
}

// tail gives as much of the file's end as a message may take.
func (m *messageFile) tail() []byte {
	if m == nil {
		return nil
	}
	info, err := m.file.Stat()
	if err != nil {
		return nil
	}
	tail := make([]byte, min(info.Size(), kubelet.MessageFileBytes))
	n, _ := m.file.ReadAt(tail, info.Size()-int64(len(tail))) // what could be read is the message
	return tail[:n]
}

func (m *messageFile) remove() error {
	if m == nil {
		return nil
	}
	return errors.Join(m.file.Close(), os.Remove(m.file.Name()))
}
