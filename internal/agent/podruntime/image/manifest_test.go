package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/containerd/platforms"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// inMemory holds documents by their digests.
type inMemory map[v1.Hash][]byte

func (s inMemory) read(_ context.Context, _ documentKind, digest v1.Hash) ([]byte, error) {
	if text, found := s[digest]; found {
		return text, nil
	}
	return nil, errors.New("absent")
}

func put[T manifest | v1.ConfigFile](t *testing.T, s inMemory, document T) v1.Descriptor {
	text, err := json.Marshal(document)
	testbed.Must(t, err)
	s[digestOf(text)] = text
	return v1.Descriptor{Digest: digestOf(text)}
}

// index has an image for each word. One with a ? names its platform only in its configuration, and one with a > is in a nested index.
func (s inMemory) index(t *testing.T, words string) (index manifest) {
	for word := range strings.FieldsSeq(words) {
		platform, err := v1.ParsePlatform("linux/" + strings.TrimLeft(word, "?>"))
		testbed.Must(t, err)
		config := put(t, s, v1.ConfigFile{Author: word, OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant})
		entry := put(t, s, manifest{Config: &config})
		if word[0] != '?' {
			entry.Platform = platform
		}
		if word[0] == '>' {
			entry = put(t, s, manifest{Manifests: []v1.Descriptor{entry}})
		}
		index.Manifests = append(index.Manifests, entry)
	}
	return index
}

func TestChoosingFromAnIndex(t *testing.T) {
	for _, c := range []struct{ machine, has, want string }{
		{"amd64", "amd64/v3 386 amd64", "amd64"},
		{"amd64", "amd64/v2 amd64/v1", "amd64/v1"},
		{"amd64", "arm64 386", "386"},
		{"amd64", "amd64/v3 arm64", "it has [linux/amd64/v3 linux/arm64]"},
		{"arm64/v8", "arm64/v9 arm/v7 arm64", "arm64"},
		{"arm64/v8", "arm/v6 arm/v7", "arm/v7"},
		{"arm/v6", "arm/v7 arm/v5 arm/v6", "arm/v6"},
		{"amd64", "?amd64 amd64/v1", "amd64/v1"},
		{"amd64", "?arm64 ?amd64", "?amd64"},
		{"amd64", ">arm64 >amd64", ">amd64"},
		{"amd64", strings.Repeat("?arm64 ", 100), "first 16 manifests"},
	} {
		s := inMemory{}
		_, config, err := choose(t.Context(), s.read, s.index(t, c.has), platforms.MustParse("linux/"+c.machine))
		if err == nil && config.Author != c.want || err != nil && (!strings.Contains(c.want, " ") || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %+v, %v", c, config, err)
		}
	}
}

func TestOnlyBaselineVariantsCountAsArchitectures(t *testing.T) {
	s := inMemory{}
	if got, err := architecturesOf(t.Context(), s.read, s.index(t, "amd64/v3 arm64/v8 arm64")); fmt.Sprint(got) != "[arm64]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzManifest(f *testing.F) {
	digest := `"digest":"sha256:` + strings.Repeat("0", 64) + `"`
	for _, seed := range []string{
		`{"schemaVersion":1}`, `{"config":{}}`, `{"manifests":[{` + digest + `}]}`, `{"config":{` + digest + `},"layers":[{"size":-1}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		root, err := parseManifest(text)
		if err != nil {
			return
		}
		// Every digest leads back to the same text, so an index never ends.
		read := func(context.Context, documentKind, v1.Hash) ([]byte, error) { return text, nil }
		if found, config, err := choose(t.Context(), read, root, thisMachine()); err == nil && (found.Config == nil || config == nil) {
			t.Error("chose what is no image")
		}
	})
}
