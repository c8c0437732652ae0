// Package pullsecret reads logins from Secrets, and matches them to images as a
// kubelet does. No error holds any part of a Secret.
package pullsecret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/api/workload"
)

const dockerHub = "docker.io"

var hubAliases = []string{"index.docker.io", "registry-1.docker.io", "registry.hub.docker.com", "hub.docker.com"}

// A Login is good for the repositories under a place.
type Login struct {
	authn.Basic
	place place
}

type entry struct{ Username, Password, Auth string }

// Parse reads a Secret of the type dockerconfigjson or dockercfg, or one with
// the keys server, username and password.
func Parse(secret workload.Values) ([]Login, error) {
	var config struct{ Auths map[string]entry }
	var err error
	text := func(key string) string { return strings.TrimPrefix(string(secret.Data[key]), "\uFEFF") }
	switch {
	case !secret.Found:
		return nil, errors.New("was not found")
	case secret.Type == corev1.SecretTypeDockerConfigJson:
		err = json.Unmarshal([]byte(text(corev1.DockerConfigJsonKey)), &config)
	case secret.Type == corev1.SecretTypeDockercfg:
		err = json.Unmarshal([]byte(text(corev1.DockerConfigKey)), &config.Auths)
	case text("server") != "" && text("username") != "" && text("password") != "":
		config.Auths = map[string]entry{
			text("server"): {Username: strings.TrimSpace(text("username")), Password: strings.TrimRight(text("password"), "\r\n")},
		}
	default:
		return nil, errors.New("has neither the type kubernetes.io/dockerconfigjson or dockercfg, nor the keys server, username and password")
	}
	if err != nil {
		return nil, errors.New("is not a Docker configuration in JSON")
	}
	var logins []Login
	for _, server := range slices.Sorted(maps.Keys(config.Auths)) {
		basic, err := config.Auths[server].basic()
		if err != nil {
			return nil, err
		}
		logins = append(logins, Login{basic, parseServer(server)})
	}
	return logins, nil
}

// basic prefers auth to the other fields. A user's name has no colon, but a password may.
func (e entry) basic() (authn.Basic, error) {
	if e.Auth == "" {
		return authn.Basic{Username: e.Username, Password: e.Password}, nil
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(e.Auth, "= \r\n"))
	username, password, found := strings.Cut(string(decoded), ":")
	if err != nil || !found {
		return authn.Basic{}, errors.New("has an auth that is not USER:PASSWORD in base64")
	}
	return authn.Basic{Username: username, Password: password}, nil
}

// For gives the logins that match an image, the most specific first.
func For(image string, logins []Login) []authn.Basic {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil // the pull says what is wrong with the name
	}
	repository := newPlace(reference.Domain(named), "/"+reference.Path(named))
	logins = slices.DeleteFunc(slices.Clone(logins), func(l Login) bool { return !l.place.covers(repository) })
	slices.SortStableFunc(logins, func(a, b Login) int {
		return cmp.Or(cmp.Compare(b.place.host, a.place.host), cmp.Compare(b.place.path, a.place.path))
	})
	var matches []authn.Basic
	for _, login := range logins {
		if !slices.Contains(matches, login.Basic) {
			matches = append(matches, login.Basic)
		}
	}
	return matches
}

// A place is a registry and the start of a path. Each label of its host may be a glob.
type place struct{ host, port, path string }

func parseServer(server string) place {
	server = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(server), "https://"), "http://")
	host, rest, _ := strings.Cut(server, "/")
	// The version of the registry's API is no part of a repository's name.
	if version, inner, _ := strings.Cut(rest, "/"); version == "v1" || version == "v2" {
		rest = inner
	}
	return newPlace(host, "/"+rest)
}

func newPlace(hostAndPort, path string) place {
	host, port, err := net.SplitHostPort(hostAndPort)
	if err != nil {
		host, port = strings.Trim(hostAndPort, "[]"), ""
	}
	if host = strings.ToLower(host); slices.Contains(hubAliases, host) {
		host = dockerHub
	}
	return place{host, port, path}
}

func (p place) covers(repository place) bool {
	return p.port == repository.port && strings.HasPrefix(repository.path, p.path) &&
		slices.EqualFunc(strings.Split(p.host, "."), strings.Split(repository.host, "."), func(glob, label string) bool {
			matches, _ := path.Match(glob, label) // a broken glob matches nothing
			return matches
		})
}
