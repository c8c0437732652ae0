// Package locate finds the controller, in the same way for every program.
package locate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

// The variables that the nats CLI reads too.
const (
	EnvURL = "NATS_URL"
	EnvKey = "NATS_NKEY"
	EnvCA  = "NATS_CA"
)

// Controller goes by the flag --data-dir, else the variables, else the default data directory.
func Controller(dataDir string) (client.Config, error) {
	url, key := os.Getenv(EnvURL), os.Getenv(EnvKey)
	switch {
	case dataDir != "" || url == "":
		return InDataDir(dataDir)
	case key == "":
		return client.Config{}, fmt.Errorf("%s is set but %s is not; set both, or unset %[1]s, or pass --data-dir", EnvURL, EnvKey)
	}
	return client.Config{URL: url, SeedFile: key, CAFile: caFor(url, os.Getenv(EnvCA))}, nil
}

// InDataDir passes over the variables.
func InDataDir(dataDir string) (client.Config, error) {
	dir, err := datadir.Find(dataDir)
	if err != nil {
		return client.Config{}, err
	}
	line, err := os.ReadFile(dir.URL())
	url := strings.TrimSpace(string(line))
	if errors.Is(err, fs.ErrNotExist) || err == nil && url == "" {
		return client.Config{}, fmt.Errorf("%w for the data directory %s", client.ErrNoController, dir)
	}
	return client.Config{URL: url, SeedFile: dir.AdminKey(), CAFile: caFor(url, dir.CA())}, err
}

func caFor(url, file string) string {
	if strings.HasPrefix(url, "tls://") {
		return file
	}
	return ""
}
