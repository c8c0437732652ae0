// Package datadir names the files of a controller's data directory.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// EnvVar overrides the default directory.
const EnvVar = "CELLACTOR_DATA_DIR"

// A Dir is the absolute path of a data directory.
type Dir string

// Find gives the directory named by flag, else by the environment, else the
// default under the user's state directory. It need not exist.
func Find(flag string) (Dir, error) {
	path := cmp.Or(flag, os.Getenv(EnvVar))
	if path == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if state == "" {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("no data directory: pass --data-dir or set %s (%w)", EnvVar, err)
			}
			state = filepath.Join(home, ".local", "state")
		}
		path = filepath.Join(state, "cellactor")
	}
	path, err := filepath.Abs(path)
	return Dir(path), err
}

// URL holds the NATS URL at which the controller last listened, on one line.
func (d Dir) URL() string { return d.join("url") }

// Listen holds the address at which the controller last listened. A down with no
// controller listens there too, so that hosts find it.
func (d Dir) Listen() string { return d.join("listen") }

// Lock is held by the running controller.
func (d Dir) Lock() string { return d.join("lock") }

// Keys holds the nkey seeds.
func (d Dir) Keys() string { return d.join("keys") }

// AdminKey is the seed with which users' clients connect.
func (d Dir) AdminKey() string { return filepath.Join(d.Keys(), "admin.nk") }

// JoinKey signs the tokens with which cells join.
func (d Dir) JoinKey() string { return filepath.Join(d.Keys(), "join.key") }

// SecretsKey encrypts Secrets and ConfigMaps, unless the configuration names another.
func (d Dir) SecretsKey() string { return filepath.Join(d.Keys(), "secrets.key") }

// AuthorityKey signs the controller's certificates.
func (d Dir) AuthorityKey() string { return filepath.Join(d.Keys(), "ca.key") }

// ControllerKey, SystemKey and IssuerKey are what a NATS cluster knows its controllers by.
func (d Dir) ControllerKey() string { return filepath.Join(d.Keys(), "controller.nk") }
func (d Dir) SystemKey() string     { return filepath.Join(d.Keys(), "system.nk") }
func (d Dir) IssuerKey() string     { return filepath.Join(d.Keys(), "issuer.nk") }

// RoutesKey signs the certificates by which the servers of a cluster know each other.
func (d Dir) RoutesKey() string { return filepath.Join(d.Keys(), "routes.key") }

// Servers holds, on one line, the URLs of the NATS cluster that has the log, if one does.
func (d Dir) Servers() string { return d.join("servers") }

// Cluster reads Servers, and is empty for the embedded server.
func (d Dir) Cluster() (string, error) {
	line, err := os.ReadFile(d.Servers())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.TrimSpace(string(line)), err
}

// Seen holds how far the log has been seen to reach, so that the loss of its end shows.
func (d Dir) Seen() string { return d.join("seen.json") }

// Snapshot is a cache of the log's open entities.
func (d Dir) Snapshot() string { return d.join("snapshot") }

// Index is a cache that answers questions about the history.
func (d Dir) Index() string { return d.join("index") }

// CA is what clients verify a controller with whose URL starts with tls://.
func (d Dir) CA() string { return d.join("ca.pem") }

// Provider names, on one line, the provider that a down with no controller opens, unless there are CloudSettings.
func (d Dir) Provider() string { return d.join("provider") }

// ProviderCache is a provider's own, for what it can learn again.
func (d Dir) ProviderCache(provider string) string { return d.join(provider + "-cache.json") }

// CloudSettings holds how the controller was started, for as long as it may have machines
// in that cloud. A down with no controller needs the settings to end the machines.
func (d Dir) CloudSettings(provider string) string { return d.join(provider + "-settings.json") }

// Trial is the data directory of doctor --launch.
func (d Dir) Trial() Dir { return Dir(d.join("doctor")) }

// Store holds JetStream's files: the log, its archives, the values and the output.
func (d Dir) Store() string { return d.join("store") }

// Reserve holds disk space for the log. It is in the store, which may have a disk of its own.
func (d Dir) Reserve() string { return filepath.Join(d.Store(), "reserve") }

// Archives may hold archive files, which the controller takes in if its store lacks them.
func (d Dir) Archives() string { return d.join("archives") }

// Agent is the directory of this machine's agent, if it is a host.
func (d Dir) Agent() string { return d.join("agent") }

// Images is the cache that all local cells share.
func (d Dir) Images() string { return d.join("images") }

// Cells holds a directory for each local cell.
func (d Dir) Cells() string { return d.join("cells") }

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }
