package filestore

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/objects"
)

// TreeStream has a record for each sealed tree, whichever back end has the blobs.
const TreeStream = "CELL_TREES"

const (
	recordPrefix   = "cell.trees.sealed."
	backendSubject = "cell.trees.backend"
)

// A record says that a tree was whole. It is what keeps an artifact once its pod has left memory.
type record struct {
	Namespace string      `json:"namespace"`
	Tree      events.Tree `json:"tree"`
	SealedAt  time.Time   `json:"sealedAt"`
	// Pod is the UID of the pod that sealed it, if one did.
	Pod string `json:"pod,omitempty"`
	// Job is set if that pod belongs to one. The pod may expire long before its Job does.
	Job JobRef `json:"job,omitzero"`
	// Gone completes a sentence about a tree that is no longer kept.
	Gone   string    `json:"gone,omitempty"`
	GoneAt time.Time `json:"goneAt,omitzero"`
}

// A JobRef names a Job of a namespace, and no later Job of that name.
type JobRef struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

func (r record) area() Area { return Area{r.Namespace, r.Tree.Scope} }

func (r record) subject() string {
	return recordPrefix + r.area().token() + "." + strings.TrimPrefix(r.Tree.Digest, digestPrefix)
}

type records struct {
	js     jetstream.JetStream
	stream jetstream.Stream
}

func openRecords(ctx context.Context, js jetstream.JetStream, replicas int) (records, error) {
	stream, err := openStream(ctx, js, jetstream.StreamConfig{
		Name: TreeStream, Description: "The trees that the file store keeps",
		Subjects: []string{"cell.trees.>"}, Replicas: replicas, MaxMsgsPerSubject: 1,
	})
	return records{js, stream}, err
}

func (r records) put(ctx context.Context, one record) error {
	data, err := json.Marshal(one)
	if err == nil {
		_, err = r.js.Publish(ctx, one.subject(), data)
	}
	return err
}

func (r records) remove(ctx context.Context, one record) error {
	return r.stream.Purge(ctx, jetstream.WithPurgeSubject(one.subject()))
}

// each asks the leader for every record, since a consumer may be on a replica that is behind. It stops when visit gives false.
func (r records) each(ctx context.Context, visit func(record) bool) error {
	for after := uint64(0); ; {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		message, err := r.stream.GetMsg(call, after+1, jetstream.WithGetMsgSubject(recordPrefix+">"))
		cancel()
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		after = message.Sequence
		var one record
		if json.Unmarshal(message.Data, &one) == nil && !visit(one) {
			return nil
		}
	}
}

// backend gives the name of the one that was last used, or "".
func (r records) backend(ctx context.Context) (string, error) {
	message, err := r.stream.GetLastMsgForSubject(ctx, backendSubject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return string(message.Data), nil
}

func (r records) setBackend(ctx context.Context, name string) error {
	_, err := r.js.Publish(ctx, backendSubject, []byte(name))
	return err
}

// HasStream reports whether a stream is the file store's.
func HasStream(name string) bool { return name == TreeStream || name == objects.StreamOf(ObjectBucket) }
