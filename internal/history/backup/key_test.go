package backup_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/backup"
)

func keyOf(t *testing.T, text string) *backup.Key {
	var key backup.Key
	flags, path := pflag.NewFlagSet("", pflag.PanicOnError), filepath.Join(t.TempDir(), "key")
	key.AddFlag(flags)
	testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
	testbed.Must(t, flags.Set("key-file", path))
	testbed.Must(t, key.Load())
	return &key
}

func TestAKeyIsTheSameHoweverItsFileWasSaved(t *testing.T) {
	const text = "sixteen letters!"
	want := keyOf(t, text)
	for _, saved := range []string{
		text + "\n", "\uFEFF" + text + " \r\n", "\xff\xfe" + strings.Join(strings.Split(text+"\r\n", ""), "\x00") + "\x00",
	} {
		if got := keyOf(t, saved); got.Text() != want.Text() {
			t.Errorf("%q gives %q", saved, got.Text())
		}
	}
}

func TestOnlyItsKeyOpensABackup(t *testing.T) {
	var file bytes.Buffer
	key := keyOf(t, "correct horse battery staple")
	encrypted, err := key.Encrypt(&file)
	testbed.Must(t, err)
	testbed.Must(t, backup.Write(t.Context(), nil, backup.Head{Keys: map[string][]byte{"admin.nk": []byte("seed")}}, encrypted))
	testbed.Must(t, encrypted.Close())

	open := func(key *backup.Key, file io.Reader) (*backup.Reader, error) {
		plain, err := key.Decrypt(file)
		if err != nil {
			return nil, err
		}
		return backup.Open(plain)
	}
	if from, err := open(key, bytes.NewReader(file.Bytes())); err != nil || string(from.Keys["admin.nk"]) != "seed" {
		t.Errorf("got %+v, %v", from, err)
	}
	for says, try := range map[string]func() (*backup.Reader, error){
		"not the one": func() (*backup.Reader, error) {
			return open(keyOf(t, "another horse's battery"), bytes.NewReader(file.Bytes()))
		},
		"cut short":    func() (*backup.Reader, error) { return open(key, bytes.NewReader(file.Bytes()[:file.Len()-1])) },
		"not a backup": func() (*backup.Reader, error) { return open(key, strings.NewReader("{}\n")) },
	} {
		if _, err := try(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
