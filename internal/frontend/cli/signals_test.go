package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

func TestRunRemovesItsPodHoweverItEnds(t *testing.T) {
	t.Setenv(datadir.EnvVar, string(controllertest.Start(t)))
	// If the test itself is under nohup, its children must not inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	shell := func(t *testing.T, line string) *exec.Cmd { return exec.CommandContext(t.Context(), "sh", "-c", line) }
	mustRun := func(t *testing.T, line string) {
		t.Helper()
		if out, err := shell(t, line).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", line, err, out)
		}
	}
	const run = "exec cellactor run job --image app:1 --rm --command -- "
	signalled := func(t *testing.T, line string, sent syscall.Signal) *exec.Cmd {
		t.Helper()
		cmd := shell(t, line)
		testbed.Must(t, cmd.Start())
		mustRun(t, "for try in $(seq 1000); do cellactor wait --for=condition=Ready pod/job && exit; done; exit 1")
		testbed.Must(t, cmd.Process.Signal(sent))
		return cmd
	}
	wantExit := func(t *testing.T, cmd *exec.Cmd, code int) {
		t.Helper()
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != code {
			t.Errorf("it ended with %v, want the code %d", err, code)
		}
		mustRun(t, "cellactor wait --for=delete pod/job")
	}

	for _, sent := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(sent.String(), func(t *testing.T) {
			wantExit(t, signalled(t, run+"serve", sent), exitInterrupted)
		})
	}
	t.Run("nohup", func(t *testing.T) {
		cmd := signalled(t, `trap "" HUP; `+run+"serve", syscall.SIGHUP)
		mustRun(t, "cellactor delete pod job")
		wantExit(t, cmd, exitOwnFailure) // It has outlived the signal, and seen its pod deleted.
	})
	t.Run("closed pipe", func(t *testing.T) {
		reader, writer, err := os.Pipe()
		testbed.Must(t, err)
		defer writer.Close()
		testbed.Must(t, reader.Close())
		var stderr strings.Builder
		cmd := shell(t, run+"echo hello")
		cmd.Stdout, cmd.Stderr = writer, &stderr
		testbed.Must(t, cmd.Start())
		wantExit(t, cmd, exitClosedPipe)
		if stderr.Len() > 0 {
			t.Errorf("it said %s", &stderr)
		}
	})
}

func TestASilentInputCanBeInterrupted(t *testing.T) {
	silent, feed := io.Pipe()
	defer feed.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	input := Interruptible(ctx, io.MultiReader(strings.NewReader("a"), silent))
	if _, err := io.ReadFull(input, make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	interrupt()
	if _, err := io.ReadAll(input); !errors.Is(err, context.Canceled) {
		t.Errorf("the read ended with %v", err)
	}
}
