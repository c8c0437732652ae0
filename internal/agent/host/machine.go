package host

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cellactor/cellactor/internal/system/durable"
)

// marks tell on which machine and in which directory an identity was made. They expose most
// copies of it before those touch a pod, and the controller finds the rest.
type marks map[string]string

const directoryMark = "directory"

// A cloned VM often keeps the machine ID, and a container may have neither file.
var markFiles = map[string]string{"machine ID": "/etc/machine-id", "hardware UUID": "/sys/class/dmi/id/product_uuid"}

func (h home) marksFile() string { return filepath.Join(string(h), "machine.json") }

func (h home) readMarks() marks {
	found := marks{}
	found[directoryMark], _ = filepath.EvalSymlinks(string(h))
	for name, path := range markFiles {
		found[name] = durable.ReadLine(path)
	}
	return found
}

// requireOriginal refuses a copy. It compares only the marks that were saved and can also be read now.
func (h home) requireOriginal(node string, now marks) error {
	var then marks
	if durable.ReadJSON(h.marksFile(), &then) != nil {
		return nil //nolint:nilerr // With no saved marks, there is nothing to compare.
	}
	// A directory that has left no key behind was moved, and not copied.
	if _, err := os.Stat(home(then[directoryMark]).keyFile()); errors.Is(err, fs.ErrNotExist) {
		delete(then, directoryMark)
	}
	for _, name := range slices.Sorted(maps.Keys(then)) {
		if then[name] != "" && now[name] != "" && then[name] != now[name] {
			return fmt.Errorf("%s is a copy of the node %s, whose %s is %s, not %s; "+
				"to join as another node, remove the directory and pass a new --token; if the node has only moved, remove %s",
				h, node, name, then[name], now[name], h.marksFile())
		}
	}
	return nil
}

func (h home) saveMarks(now marks) error { return durable.WriteJSON(h.marksFile(), now) }
