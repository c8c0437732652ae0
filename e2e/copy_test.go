//go:build e2e && linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/locate"
)

func TestTheClientCopiesFilesAndBoundsAnExec(t *testing.T) {
	onSite(t, func(s *site) {
		s.becomePlainUser()
		s.up()
		pod := s.startService("box")
		config, err := locate.InDataDir(string(s.data))
		testbed.Must(s, err)
		conn, err := client.Connect(config)
		testbed.Must(s, err)
		defer conn.Close()
		ctx, target, container, local := s.Context(), client.TargetOf(pod), pod.Spec.Containers[0].Name, s.TempDir()
		data := bytes.Repeat([]byte("0123456789"), 300_000)
		testbed.Must(s, errors.Join(os.MkdirAll(local+"/src/empty", 0o755), os.WriteFile(local+"/src/a", data, 0o700)))

		var moved int64
		progress := client.CopyOptions{OnProgress: func(bytes int64) { moved = bytes }}
		testbed.Must(s, conn.CopyTo(ctx, target, container, local+"/src", "/in", progress))
		testbed.Must(s, conn.CopyTo(ctx, target, container, local+"/src/a", "/in/empty", client.CopyOptions{}))
		testbed.Must(s, conn.CopyTo(ctx, target, container, local+"/src/.", "/in/empty/", client.CopyOptions{}))
		for remote, to := range map[string]string{"/in": "/new", "/in/empty": "", "/in/a": "/file", "/in/empty/.": "/contents"} {
			testbed.Must(s, conn.CopyFrom(ctx, target, container, remote, local+to, client.CopyOptions{}))
		}
		for _, name := range []string{"/new/a", "/new/empty/a", "/empty/a", "/file", "/contents/a"} {
			if got, err := os.ReadFile(local + name); !bytes.Equal(got, data) {
				s.Errorf("%s has %d bytes: %v", name, len(got), err)
			}
		}
		equal(s, "the progress covers the file", moved > int64(len(data)), true)
		for _, err := range []error{
			conn.CopyFrom(ctx, target, container, "/absent", local+"/never", client.CopyOptions{}),
			conn.CopyTo(ctx, target, container, local+"/src", "/absent/deeper", client.CopyOptions{}),
		} {
			equal(s, "the error", fmt.Sprint(err), `"/absent" does not exist in the container`)
		}

		var printed bytes.Buffer
		options := client.ExecOptions{Env: map[string]string{"A": "set"}, Workdir: "/in", Timeout: time.Second}
		command := []string{"sh", "-c", "echo $A $PWD; sleep 1000"}
		_, err = conn.ExecWith(ctx, target, container, command, client.Streams{Stdout: &printed}, options)
		equal(s, "the exec timed out", errors.Is(err, client.ErrExecTimeout), true)
		equal(s, "its output", printed.String(), "set /in\n")

		failing := s.script("job", corev1.RestartPolicyNever, "mkdir /out", "echo result > /out/a", "exit 3")
		failing.Annotations = map[string]string{"cellactor/artifacts": "/out", "cellactor/keep-on-failure": "10m"}
		s.apply(failing)
		kept := client.TargetOf(s.awaitPhase("job", corev1.PodFailed))
		results, err := conn.PodFiles(ctx, kept)
		testbed.Must(s, err)
		if len(results.Saved) != 1 || results.Saved[0].Tree.Size != int64(len("result\n")) {
			s.Errorf("the pod's files are %+v", results)
		}
		testbed.Must(s, conn.CopyFrom(ctx, kept, container, "/out/a", local+"/kept", client.CopyOptions{}))
		got, err := os.ReadFile(local + "/kept")
		testbed.Must(s, err)
		equal(s, "the kept pod's file", string(got), "result\n")
	})
}
