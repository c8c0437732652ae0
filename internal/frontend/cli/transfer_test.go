package cli

import (
	"os"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestNoDownloadGoesThroughALinkThatAnotherMayHaveMade(t *testing.T) {
	dir := t.TempDir()
	testbed.Must(t, os.Symlink(t.TempDir(), dir+"/out"))
	testbed.Must(t, os.Symlink(t.TempDir(), dir+"/out/logs"))
	for local, refused := range map[string]bool{"/out": false, "/out/new/x": false, "/out/logs": true, "/out/logs/x": true} {
		err := checkNoPlantedLink(dir+local, []download{{local: dir + "/out"}, {local: dir + local}})
		if (err != nil) != refused {
			t.Errorf("%s: %v", local, err)
		}
	}
}
