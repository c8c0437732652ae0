package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/internal/durable"
)

// marks tell where an identity was made, so that most copies of it are found out
// before they touch a pod. The controller finds the rest.
type marks map[string]string

// A cloned VM often keeps the first, and a container may have neither.
var markFiles = map[string]string{"machine ID": "/etc/machine-id", "hardware UUID": "/sys/class/dmi/id/product_uuid"}

func (h home) marksFile() string { return filepath.Join(string(h), "machine.json") }

func (h home) readMarks() marks {
	found := marks{}
	found["directory"], _ = filepath.EvalSymlinks(string(h))
	for name, path := range markFiles {
		text, _ := os.ReadFile(path)
		found[name] = strings.TrimSpace(string(text))
	}
	return found
}

// requireOriginal goes by the marks that there were then and are now.
func (h home) requireOriginal(node string, now marks) error {
	var then marks
	text, _ := os.ReadFile(h.marksFile())
	if json.Unmarshal(text, &then) != nil {
		return nil //nolint:nilerr // With none, any place is the right one.
	}
	for _, name := range slices.Sorted(maps.Keys(then)) {
		if then[name] != "" && now[name] != "" && then[name] != now[name] {
			return fmt.Errorf("%s is a copy of the node %s, whose %s is %s, not %s; to join as another node, remove the directory and pass a new --token; if the node has only moved, remove %s",
				h, node, name, then[name], now[name], h.marksFile())
		}
	}
	return nil
}

func (h home) saveMarks(now marks) error {
	text, err := json.Marshal(now)
	if err != nil {
		return err
	}
	return durable.WriteFile(h.marksFile(), text)
}
