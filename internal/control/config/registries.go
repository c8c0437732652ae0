package config

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/api/workload"
	"github.com/cellactor/cellactor/internal/system/loopback"
)

const (
	maxMirrors = 8
	// maxAuthorityBytes is for all caFiles together, which travel with a pod's start.
	maxAuthorityBytes = 128 << 10
)

// Registries are by the host in an image's name.
type Registries map[string]Registry

// A Registry has the mirrors and the private authorities of one.
type Registry struct {
	Mirrors []string `json:"mirrors"`
	CAFile  string   `json:"caFile"`
}

func (all Registries) check() error {
	for _, host := range slices.Sorted(maps.Keys(all)) {
		field, registry := "registries."+host, all[host]
		switch {
		case host == "index.docker.io" || host == "registry-1.docker.io":
			return commands.RefuseField(field, "write Docker Hub as docker.io")
		case strings.Contains(host, "/") || !startsImageNames(host):
			return commands.RefuseField(field, "%q is not a registry's host as an image's name has it, such as docker.io or localhost:5000", host)
		case len(registry.Mirrors) > maxMirrors:
			return commands.RefuseField(field+".mirrors", "takes up to %d", maxMirrors)
		case registry.CAFile != "" && !filepath.IsAbs(registry.CAFile):
			return commands.RefuseField(field+".caFile", "%q is not an absolute path", registry.CAFile)
		}
		for i, mirror := range registry.Mirrors {
			if _, err := parseMirror(mirror); err != nil {
				return commands.RefuseField(fmt.Sprintf("%s.mirrors[%d]", field, i), "%v", err)
			}
		}
	}
	return nil
}

func startsImageNames(start string) bool {
	host, _, _ := strings.Cut(start, "/")
	named, err := reference.ParseNormalizedNamed(start + "/some/image")
	return err == nil && reference.Domain(named) == host
}

// parseMirror gives HOST or HOST/PREFIX. Its errors do not quote the text, which might hold a password.
func parseMirror(text string) (string, error) {
	mirror, isPlain := strings.CutPrefix(text, "http://")
	mirror = strings.TrimSuffix(strings.TrimPrefix(mirror, "https://"), "/")
	switch host, prefix, _ := strings.Cut(mirror, "/"); {
	case !startsImageNames(mirror):
		return "", errors.New("must be HOST or HOST/PREFIX, such as mirror.example.com:5000/hub")
	case isPlain && !loopback.Is(host):
		return "", errors.New("must serve HTTPS: plain HTTP is only for a mirror on loopback")
	case strings.HasPrefix(prefix+"/", "v2/"):
		return "", errors.New("leave out /v2")
	}
	return mirror, nil
}

// Load reads the caFiles, and gives the registries as nodes get them.
func (all Registries) Load() (workload.Registries, error) {
	loaded, room := workload.Registries{}, maxAuthorityBytes
	for _, host := range slices.Sorted(maps.Keys(all)) {
		var registry workload.Registry
		for _, text := range all[host].Mirrors {
			mirror, _ := parseMirror(text) // Check has refused a bad one.
			registry.Mirrors = append(registry.Mirrors, mirror)
		}
		if file := all[host].CAFile; file != "" {
			var err error
			if registry.CA, err = readAuthorities(file, room); err != nil {
				return nil, commands.RefuseField("registries."+host+".caFile", "%v", err)
			}
			room -= len(registry.CA)
		}
		loaded[host] = registry
	}
	return loaded, nil
}

// readAuthorities takes only the certificates, so that a key in the same file never reaches a node.
func readAuthorities(path string, room int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(room)+1))
	if err != nil {
		return "", err
	}
	if len(text) > room {
		return "", fmt.Errorf("the caFiles together may have %d KiB; leave out the public authorities", maxAuthorityBytes>>10)
	}
	var certificates []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		certificates = append(certificates, pem.EncodeToMemory(block)...)
	}
	if certificates == nil {
		return "", fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return string(certificates), nil
}
