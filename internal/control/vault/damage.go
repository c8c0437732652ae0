package vault

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/events"
)

// ErrLost says that the store no longer has an object's values.
var ErrLost = errors.New("its values have been lost from the store; apply it again")

// find gives a sealed message only if it belongs to the object, since a store that has lost its end may have used the sequence again.
func (v *Vault) find(ctx context.Context, key events.Key, sealed uint64) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, v.callLimit)
	defer cancel()
	msg, err := v.stream.GetMsg(ctx, sealed)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Subject != subjectOf(key) {
		return nil, fmt.Errorf("%s: %w", key, ErrLost)
	}
	if err != nil {
		return nil, fmt.Errorf("read sealed values: %w", err)
	}
	return msg, nil
}

// IsLost reports whether Unseal would give ErrLost. It needs no key.
func (v *Vault) IsLost(ctx context.Context, key events.Key, sealed uint64) (bool, error) {
	_, err := v.find(ctx, key, sealed)
	if errors.Is(err, ErrLost) {
		return true, nil
	}
	return false, err
}

// SkipTo makes Seal give no sequence before next. A store that has lost its end would use sequences
// again, and the log refuses values whose sequence it has already passed.
func (v *Vault) SkipTo(ctx context.Context, next uint64) error {
	stream, err := v.js.Stream(ctx, Stream)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	switch {
	case state.LastSeq+1 >= next:
		return nil
	case state.Msgs == 0:
		return stream.Purge(ctx, jetstream.WithPurgeSequence(next))
	}
	const filler = subjectPrefix + "filler"
	for range next - state.LastSeq - 1 {
		if _, err := v.js.Publish(ctx, filler, nil); err != nil {
			return err
		}
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(filler))
}

// checkKey tests the key by decrypting the oldest stored values.
func (v *Vault) checkKey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, v.callLimit)
	defer cancel()
	msg, err := v.stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(subjectPrefix+"*.*.*"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	}
	if err == nil {
		_, err = v.open(msg)
	}
	return err
}
