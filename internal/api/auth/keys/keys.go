// Package keys makes and reads the secrets by which users and cells are known.
package keys

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/system/durable"
)

// User reads the nkey seed in a file, which it makes if there is none.
func User(path string) (nkeys.KeyPair, error) { return pair(path, nkeys.PrefixByteUser) }

// Account is User for the key of an account.
func Account(path string) (nkeys.KeyPair, error) { return pair(path, nkeys.PrefixByteAccount) }

func pair(path string, kind nkeys.PrefixByte) (nkeys.KeyPair, error) {
	seed, err := durable.ReadOrCreate(path, func() ([]byte, error) {
		key, err := nkeys.CreatePair(kind)
		if err != nil {
			return nil, err
		}
		return key.Seed()
	})
	if err != nil {
		return nil, fmt.Errorf("the key %s: %w", path, err)
	}
	key, err := nkeys.ParseDecoratedNKey(seed)
	if err == nil {
		err = nkeys.CompatibleKeyPair(key, kind)
	}
	if err != nil {
		return nil, fmt.Errorf("the key %s is damaged; remove it to have a new one made: %w", path, err)
	}
	return key, nil
}

// A JoinSecret signs the tokens with which cells join.
type JoinSecret []byte

// Join reads the secret in a file, which it makes if there is none.
func Join(path string) (JoinSecret, error) {
	secret, err := durable.ReadOrCreate(path, func() ([]byte, error) { return []byte(rand.Text()), nil })
	if err != nil {
		return nil, fmt.Errorf("the key %s: %w", path, err)
	}
	if len(secret) < len(rand.Text()) {
		return nil, fmt.Errorf("the key %s is damaged; remove it to have a new one made", path)
	}
	return secret, nil
}

// Token vouches for a machine. It is of no use once a key has joined with it.
func (s JoinSecret) Token(machine events.Machine) (string, error) {
	description, err := json.Marshal(machine)
	if err != nil {
		return "", err
	}
	payload := base64.RawURLEncoding.EncodeToString(description)
	return payload + "." + s.sign(payload), nil
}

// Verify gives the machine that a token vouches for.
func (s JoinSecret) Verify(token string) (events.Machine, error) {
	var machine events.Machine
	payload, signature, _ := strings.Cut(token, ".")
	if !hmac.Equal([]byte(signature), []byte(s.sign(payload))) {
		return machine, errors.New("the join token is not one of ours")
	}
	description, err := base64.RawURLEncoding.DecodeString(payload)
	if err == nil {
		err = json.Unmarshal(description, &machine)
	}
	return machine, err
}

func (s JoinSecret) sign(payload string) string {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(payload))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
