// Package vault keeps the values of Secrets and ConfigMaps, encrypted, in a
// stream that no user and no cell can read. Its key is a file outside the store.
package vault

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/durable"
	"github.com/cellactor/cellactor/internal/system/streams"
)

// Stream holds the sealed messages.
const Stream = "CELL_VALUES"

const (
	subjectPrefix = "cell.values."
	// format is the first byte of a sealed message: AES-256-GCM of Contents as
	// JSON, with a random nonce first, and bound to the message's subject.
	format    = 1
	keyLength = 32
)

var errLocked = errors.New("this controller has no key for the secrets")

// Contents are what the log must not hold of an object.
type Contents struct {
	Annotations map[string]string `json:"annotations,omitempty"`
	Data        map[string][]byte `json:"data,omitempty"`
	BinaryData  map[string][]byte `json:"binaryData,omitempty"`
}

// A Vault is safe for concurrent use.
type Vault struct {
	js        jetstream.JetStream
	stream    jetstream.Stream
	aead      cipher.AEAD
	digestKey []byte
	callLimit time.Duration
}

// OpenLocked gives a vault that has no key, and so can only erase.
func OpenLocked(ctx context.Context, js jetstream.JetStream, replicas int) (*Vault, error) {
	config := jetstream.StreamConfig{
		Name: Stream, Description: "cellactor's Secrets and ConfigMaps, encrypted",
		Subjects: []string{subjectPrefix + ">"}, Storage: jetstream.FileStorage, Replicas: replicas,
	}
	stream, err := js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, config)
	}
	if err == nil {
		err = streams.CheckLasting(stream.CachedInfo().Config, config)
	}
	if err != nil {
		return nil, fmt.Errorf("open the stream %s: %w", Stream, err)
	}
	return &Vault{js: js, stream: stream, callLimit: streams.CallLimit(replicas)}, nil
}

// Open makes the stream and the key on first use. It refuses a key that does not
// fit what is stored, rather than let pods wait for values that never come.
func Open(ctx context.Context, js jetstream.JetStream, replicas int, keyFile string) (*Vault, error) {
	v, err := OpenLocked(ctx, js, replicas)
	if err != nil {
		return nil, err
	}
	state := v.stream.CachedInfo().State
	text, err := durable.ReadOrCreate(keyFile, func() ([]byte, error) {
		if state.Msgs > 0 {
			return nil, errors.New("it is missing, and the store holds values that it encrypted; put it back, or name it in secrets.keyFile")
		}
		return NewKey()
	})
	if err == nil {
		err = v.setKey(string(text))
	}
	if err == nil && state.Msgs > 0 {
		err = v.checkKey(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the key of the secrets, %s: %w", keyFile, err)
	}
	return v, nil
}

// NewKey gives the content of a key's file.
func NewKey() ([]byte, error) {
	key := make([]byte, keyLength)
	rand.Read(key)
	return []byte(hex.EncodeToString(key) + "\n"), nil
}

func (v *Vault) setKey(text string) error {
	master, err := hex.DecodeString(strings.Trim(text, "\ufeff \t\r\n"))
	if err != nil || len(master) != keyLength {
		return fmt.Errorf("it must hold %d hexadecimal digits, as openssl rand -hex %d prints", 2*keyLength, keyLength)
	}
	sealKey, sealErr := hkdf.Expand(sha256.New, master, "cellactor seal", keyLength)
	digestKey, digestErr := hkdf.Expand(sha256.New, master, "cellactor digest", keyLength)
	block, blockErr := aes.NewCipher(sealKey)
	if err := errors.Join(sealErr, digestErr, blockErr); err != nil {
		return err
	}
	v.digestKey = digestKey
	v.aead, err = cipher.NewGCMWithRandomNonce(block)
	return err
}

func subjectOf(key events.Key) string { return subjectPrefix + key.Tokens() }

// Digest is equal for equal contents of one object, and reveals nothing else about the contents.
func (v *Vault) Digest(key events.Key, contents Contents) string {
	mac := hmac.New(sha256.New, v.digestKey)
	fmt.Fprintln(mac, subjectOf(key))
	_ = json.NewEncoder(mac).Encode(contents) // Maps of strings and bytes cannot fail.
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Seal stores contents, and gives the sequence by which Unseal finds them.
func (v *Vault) Seal(ctx context.Context, key events.Key, contents Contents) (uint64, error) {
	if v.aead == nil {
		return 0, errLocked
	}
	plain, err := json.Marshal(contents)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, v.callLimit)
	defer cancel()
	subject := subjectOf(key)
	ack, err := v.js.Publish(ctx, subject, v.aead.Seal([]byte{format}, nil, plain, []byte(subject)))
	if err != nil {
		return 0, fmt.Errorf("store the values of %s: %w", key, err)
	}
	return ack.Sequence, nil
}

// Unseal reads an object's contents back.
func (v *Vault) Unseal(ctx context.Context, key events.Key, sealed uint64) (Contents, error) {
	if v.aead == nil {
		return Contents{}, errLocked
	}
	msg, err := v.find(ctx, key, sealed)
	if err != nil {
		return Contents{}, err
	}
	return v.open(msg)
}

func (v *Vault) open(msg *jetstream.RawStreamMsg) (Contents, error) {
	var contents Contents
	if len(msg.Data) == 0 || msg.Data[0] != format {
		return contents, fmt.Errorf("%s has a format that this build cannot read", msg.Subject)
	}
	plain, err := v.aead.Open(nil, nil, msg.Data[1:], []byte(msg.Subject))
	if err != nil || json.Unmarshal(plain, &contents) != nil {
		return Contents{}, fmt.Errorf("%s was encrypted with another key, or is damaged", msg.Subject)
	}
	return contents, nil
}

// Erase removes an object's messages before a sequence.
func (v *Vault) Erase(ctx context.Context, key events.Key, below uint64) error {
	if below <= 1 {
		return nil // To the server, 0 would mean "all".
	}
	return v.stream.Purge(ctx, jetstream.WithPurgeSubject(subjectOf(key)), jetstream.WithPurgeSequence(below))
}

// End gives a sequence above every sequence that Seal has given.
func (v *Vault) End(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, v.callLimit)
	defer cancel()
	stream, err := v.js.Stream(ctx, Stream)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq + 1, nil
}
