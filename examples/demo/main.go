// Command demo runs one pod from start to end on a controller of its own, and
// leaves nothing behind. It needs neither Docker nor a registry. Start it with
// "make demo".
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/system/datadir"
)

const timeout = 2 * time.Minute

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./examples/demo bin/cellactor")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	program string
	data    datadir.Dir
}

func run(program string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	scratch, err := os.MkdirTemp("", "cellactor-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	d := demo{program: program, data: datadir.Dir(filepath.Join(scratch, "data"))}

	fmt.Println("\n# Make an image of the Go program in examples/demo/hello.")
	archive := filepath.Join(scratch, "hello.tar")
	if err := buildImage(ctx, archive); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := d.show(ctx, "image", "load", archive); err != nil {
		return err
	}
	conn, down, err := d.up(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, down()) }()
	return d.runPod(ctx, conn)
}

// up starts the controller, and returns once it takes connections.
func (d demo) up(ctx context.Context) (conn *nats.Conn, down func() error, err error) {
	address, err := freeAddress()
	if err != nil {
		return nil, nil, err
	}
	var messages bytes.Buffer
	controller := d.command(context.WithoutCancel(ctx), "up", "--listen", address)
	controller.Stdout, controller.Stderr = &messages, &messages
	// Ctrl-C must not reach the controller, which is needed to end the cells.
	controller.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := controller.Start(); err != nil {
		return nil, nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- controller.Wait() }()

	down = func() error {
		if conn != nil {
			conn.Close()
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		if err := d.show(ctx, "down"); err != nil {
			return errors.Join(err, controller.Process.Kill(), <-exited, fmt.Errorf("the controller said:\n%s", &messages))
		}
		return <-exited
	}
	for {
		select {
		case <-exited:
			return nil, nil, fmt.Errorf("the controller did not start:\n%s", &messages)
		case <-ctx.Done():
			return nil, nil, errors.Join(ctx.Err(), down())
		case <-time.After(50 * time.Millisecond):
		}
		if key, err := nats.NkeyOptionFromSeed(d.data.AdminKey()); err == nil {
			if conn, err = nats.Connect("nats://"+address, key); err == nil {
				return conn, down, nil
			}
		}
	}
}

func (d demo) runPod(ctx context.Context, conn *nats.Conn) error {
	const subject = commands.StatePrefix + "pod.>"
	states, err := conn.SubscribeSync(subject)
	if err != nil {
		return err
	}
	if err := conn.Flush(); err != nil {
		return err
	}
	if err := d.show(ctx, "apply", "-f", "examples/demo/pod.yaml"); err != nil {
		return err
	}
	fmt.Printf("\n# What a NATS subscriber to %s hears:\n", subject)
	if err := printStates(ctx, states); err != nil {
		return err
	}
	for _, line := range []string{"wait --for=finished pod/hello", "get pods", "logs hello", "audit log"} {
		if err := d.show(ctx, strings.Fields(line)...); err != nil {
			return err
		}
	}
	return nil
}

// printStates returns when the pod has finished and given its cell back.
func printStates(ctx context.Context, states *nats.Subscription) error {
	for {
		message, err := states.NextMsgWithContext(ctx)
		if err != nil {
			return fmt.Errorf("wait for the pod: %w", err)
		}
		var state commands.PodState
		if err := json.Unmarshal(message.Data, &state); err != nil {
			return err
		}
		line := fmt.Sprintf("%s  %-9s  %-11s  %s %s", state.Time.Format("15:04:05.000"), state.Phase, state.Stage, state.Reason, state.Message)
		fmt.Println(strings.TrimSpace(line))
		if state.Stage == commands.StageFinished {
			return nil
		}
	}
}

func (d demo) command(ctx context.Context, args ...string) *exec.Cmd {
	fmt.Println("\n$ cellactor", strings.Join(args, " "))
	return exec.CommandContext(ctx, d.program, append(args, "--data-dir", string(d.data))...)
}

func (d demo) show(ctx context.Context, args ...string) error {
	cmd := d.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cellactor %s: %w", args[0], err)
	}
	return nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}
