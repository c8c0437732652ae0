package runc

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// fakeRunc leaves a process that has the name of one of runc's stages. It succeeds only for the container "good".
const fakeRunc = `#!/bin/sh
for word; do [ "$last" = --pid-file ] && file=$word; last=$word; done
"${0%/*}/runc:[1:CHILD]" 60 &
until grep -q runc: /proc/$!/comm; do :; done
[ "$last" = good ] || file=${0%/*}/orphan
printf %s $! > "$file"
[ "$last" = good ]
`

func TestAFailedRuncLeavesNoProcessThatNobodyWaitsFor(t *testing.T) {
	dir := t.TempDir()
	testbed.Must(t, errors.Join(BecomeSubreaper(), os.WriteFile(filepath.Join(dir, "runc"), []byte(fakeRunc), 0o755),
		os.Symlink(testbed.NeedProgram(t, "sleep"), filepath.Join(dir, "runc:[1:CHILD]"))))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	started, err := (&Container{id: "good", bundle: dir}).Exec([]string{"true"}, Streams{})
	testbed.Must(t, err)

	if _, err := (&Container{id: "ending", bundle: dir}).Exec([]string{"true"}, Streams{}); err == nil {
		t.Fatal("the exec did not fail")
	}
	orphan, err := readPID(filepath.Join(dir, "orphan"))
	testbed.Must(t, err)
	testbed.Eventually(t, "the orphan has been waited for", func() bool { return errors.Is(unix.Kill(orphan, 0), unix.ESRCH) })

	started.Signal(unix.SIGTERM)
	if code, err := started.Wait(); err != nil || code != 128+int(unix.SIGTERM) {
		t.Errorf("the process that was started ends with %d, %v", code, err)
	}
}
