package backup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	envKey        = "CELLACTOR_BACKUP_KEY"
	minKey        = 16
	maxKey        = 4 << 10
	scryptLogCost = 16
)

// A Key is a passphrase, as age takes one. It comes from a file or the environment,
// since a flag would show in the list of processes.
type Key struct{ file, text string }

// AddFlag registers --key-file.
func (k *Key) AddFlag(flags *pflag.FlagSet) {
	flags.StringVar(&k.file, "key-file", "",
		"a file with the backup's key: any text of 16 characters or more (default: the text in $"+envKey+")")
}

// Load reads the key. It ignores the style of line ends, a byte order mark and surrounding white space.
func (k *Key) Load() error {
	k.text = os.Getenv(envKey)
	if k.file != "" {
		file, err := os.Open(k.file)
		if err != nil {
			return fmt.Errorf("--key-file: %w", err)
		}
		defer file.Close()
		text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxKey+1), unicode.BOMOverride(transform.Nop)))
		k.text = string(text)
		if err != nil {
			return fmt.Errorf("--key-file: %w", err)
		}
	}
	if len(k.text) > maxKey {
		return fmt.Errorf("the key has over %d bytes; is that the right file?", maxKey)
	}
	k.text = strings.TrimSpace(strings.ReplaceAll(k.text, "\r\n", "\n"))
	switch {
	case k.text == "" && k.file == "":
		return fmt.Errorf("a backup needs a key: pass --key-file or set %s; openssl rand -hex 32 makes one", envKey)
	case len(k.text) < minKey:
		return fmt.Errorf("the key has %d characters, and needs %d or more; openssl rand -hex 32 makes one", len(k.text), minKey)
	}
	return nil
}

// Encrypt gives a writer that must be closed.
func (k *Key) Encrypt(out io.Writer) (io.WriteCloser, error) {
	recipient, err := age.NewScryptRecipient(k.text)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(scryptLogCost)
	return age.Encrypt(out, recipient)
}

// Decrypt undoes Encrypt.
func (k *Key) Decrypt(in io.Reader) (io.Reader, error) {
	identity, err := age.NewScryptIdentity(k.text)
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(in, identity)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, errors.New("the key is not the one that it was encrypted with")
	}
	if err != nil {
		return nil, errors.New("it is not a backup, or its start is damaged")
	}
	return plain, nil
}
