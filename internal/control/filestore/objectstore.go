package filestore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/system/objects"
)

// ObjectBucket is the bucket of JetStream's object store that has the blobs.
const ObjectBucket = "CELL_FILES"

const (
	chunkPrefix  = "$O." + ObjectBucket + ".C."
	metaPrefix   = "$O." + ObjectBucket + ".M."
	digestPrefix = "sha256:"
)

// An objectStore keeps each blob as an object of one chunk. The object's ID, and so the chunk's subject, spells out the blob.
// A read thus needs no consumer, and a listing reads no message.
type objectStore struct {
	js       jetstream.JetStream
	stream   jetstream.Stream
	replicas int
}

func openObjectStore(ctx context.Context, js jetstream.JetStream, replicas int) (*objectStore, error) {
	stream, err := openStream(ctx, js, jetstream.StreamConfig{
		Name: objects.StreamOf(ObjectBucket), Description: "The blobs of uploads, artifacts and caches",
		Subjects: []string{chunkPrefix + ">", metaPrefix + ">"}, Replicas: replicas,
		MaxMsgsPerSubject: 1, AllowDirect: true, AllowAtomicPublish: true,
	})
	return &objectStore{js: js, stream: stream, replicas: replicas}, err
}

func openStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", config.Name, err)
	}
	return stream, nil
}

func (a Area) token() string {
	return base64.RawURLEncoding.EncodeToString([]byte(a.Namespace + "/" + a.Scope))
}

func objectID(area Area, blob files.Blob) string {
	return fmt.Sprintf("%s.%s.%d", area.token(), strings.TrimPrefix(blob.Digest, digestPrefix), blob.Size)
}

func objectName(area Area, blob files.Blob) string {
	return path.Join(area.Namespace, area.Scope, blob.Digest)
}

func metaSubject(area Area, blob files.Blob) string {
	return metaPrefix + base64.URLEncoding.EncodeToString([]byte(objectName(area, blob)))
}

func (*objectStore) Name() string { return "JetStream's object store" }

func (o *objectStore) List(ctx context.Context, visit func(Area, files.Blob)) error {
	// A handle of its own, because Info writes to the one that it is called on.
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := o.js.Stream(call, objects.StreamOf(ObjectBucket))
	if err != nil {
		return err
	}
	before := stream.CachedInfo().Cluster
	ctx, cancel = context.WithTimeout(ctx, walkTimeout)
	defer cancel()
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(chunkPrefix+"*.*.*"))
	if err != nil {
		return err
	}
	if o.replicas > 1 && !sameLeader(before, info.Cluster) {
		return errors.New("its stream is electing a leader")
	}
	for subject := range info.State.Subjects {
		tokens := strings.Split(strings.TrimPrefix(subject, chunkPrefix), ".")
		area, badArea := base64.RawURLEncoding.DecodeString(tokens[0])
		size, badSize := strconv.Atoi(tokens[2])
		if badArea == nil && badSize == nil {
			namespace, scope, _ := strings.Cut(string(area), "/")
			visit(Area{namespace, scope}, files.Blob{Digest: digestPrefix + tokens[1], Size: size})
		}
	}
	return nil
}

// sameLeader reports whether a listing is whole. Without a leader any replica answers, even one that is behind.
func sameLeader(before, after *jetstream.ClusterInfo) bool {
	return before != nil && after != nil && before.Leader != "" && before.Leader == after.Leader
}

func (o *objectStore) Read(ctx context.Context, area Area, blob files.Blob) ([]byte, error) {
	subject := chunkPrefix + objectID(area, blob)
	chunk, err := o.stream.GetLastMsgForSubject(ctx, subject)
	if err == nil {
		return chunk.Data, nil
	}
	// Any replica may have answered, and only the leader knows that a blob is not there.
	request, _ := json.Marshal(server.JSApiMsgGetRequest{LastFor: subject}) // A string cannot fail.
	reply, err := o.js.Conn().RequestWithContext(ctx, fmt.Sprintf(server.JSApiMsgGetT, objects.StreamOf(ObjectBucket)), request)
	if err != nil {
		return nil, err
	}
	var answer server.JSApiMsgGetResponse
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err != nil:
		return nil, err
	case answer.Message != nil:
		return answer.Message.Data, nil
	case answer.Error == nil || server.IsNatsErr(answer.Error, server.JSNoMessageFoundErr):
		return nil, fs.ErrNotExist
	}
	return nil, answer.Error
}

// write stores several blobs as one atomic batch, which takes a few syncs however many they are.
func (o *objectStore) write(ctx context.Context, area Area, blobs []files.Blob, parts [][]byte) error {
	var messages []*nats.Msg
	for i, blob := range blobs {
		sum, _ := hex.DecodeString(strings.TrimPrefix(blob.Digest, digestPrefix)) // The digest has been checked.
		meta, err := json.Marshal(jetstream.ObjectInfo{
			ObjectMeta: jetstream.ObjectMeta{Name: objectName(area, blob)}, Bucket: ObjectBucket, NUID: objectID(area, blob),
			Size: uint64(blob.Size), Chunks: 1, Digest: "SHA-256=" + base64.URLEncoding.EncodeToString(sum),
		})
		if err != nil {
			return err
		}
		messages = append(messages,
			&nats.Msg{Subject: chunkPrefix + objectID(area, blob), Data: parts[i]}, &nats.Msg{Subject: metaSubject(area, blob), Data: meta})
	}
	if len(blobs) == 1 { // A batch would write the bytes twice.
		if _, err := o.js.PublishMsg(ctx, messages[0]); err != nil {
			return err
		}
		_, err := o.js.PublishMsg(ctx, messages[1])
		return err
	}
	batch, last := rand.Text(), len(messages)-1
	for i, message := range messages {
		message.Header = nats.Header{server.JSBatchId: {batch}, server.JSBatchSeq: {strconv.Itoa(i + 1)}}
	}
	for _, message := range messages[:last] {
		if err := o.js.Conn().PublishMsg(message); err != nil {
			return err
		}
	}
	messages[last].Header.Set(server.JSBatchCommit, "1")
	_, err := o.js.PublishMsg(ctx, messages[last])
	return err
}

func (o *objectStore) Delete(ctx context.Context, area Area, blobs []files.Blob) error {
	for _, blob := range blobs {
		// The chunk goes last, since only that is listed.
		for _, subject := range []string{metaSubject(area, blob), chunkPrefix + objectID(area, blob)} {
			if err := o.stream.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
				return err
			}
		}
	}
	return nil
}
