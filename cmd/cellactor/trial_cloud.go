package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/engine/backoff"
	"github.com/cellactor/cellactor/internal/provider"
)

const (
	// trialCells is the least number that shows whether a cloud sells several cells in one call.
	trialCells = 2

	consoleTimeout = 30 * time.Second
	consoleLines   = 100

	// leftoversTimeout is for a disk, which is deleted some time after its machine.
	leftoversTimeout = 3 * time.Minute
	leftoversPoll    = 2 * time.Second
)

// tryCloud follows a stopped warm pool: its cells are bought, join and are stopped, and a pod has one of them started.
func (t *trial) tryCloud(ctx context.Context, cloud provider.Examiner) {
	pod := &trialPod{trial: t, cloud: cloud}
	defer pod.close()
	passed := t.step(ctx, "two cells in one call", "two cells to join", t.joinTwo) &&
		t.step(ctx, "stop", "the cells to stop", t.stopAll) &&
		t.step(ctx, "start", "a cell to start", pod.startCell) &&
		t.step(ctx, "container", "a container to run", pod.run) &&
		t.step(ctx, "way out", "the container", pod.wayOut)
	if !passed && ctx.Err() == nil && t.suspect != "" {
		t.checks[len(t.checks)-1].Evidence = consoleOf(ctx, cloud, t.suspect)
	}
}

// allAre also blames the first cell that is not so, in case the time runs out.
func (t *trial) allAre(so func(protocol.NodeSummary) bool) func([]protocol.NodeSummary) bool {
	return func(cells []protocol.NodeSummary) bool {
		t.suspect = ""
		if at := slices.IndexFunc(cells, func(cell protocol.NodeSummary) bool { return !so(cell) }); at >= 0 {
			t.suspect = cells[at].Machine.ID
		}
		return t.suspect == "" && len(cells) == trialCells
	}
}

func (t *trial) joinTwo(ctx context.Context) (provider.Check, error) {
	// Only a cell that has joined is stopped, and that may be under way already.
	hasJoined := func(cell protocol.NodeSummary) bool { return isReady(cell) || cell.Power != protocol.Running }
	cells, took, err := t.await(ctx, t.Config.Deadlines.Boot.Duration, t.allAre(hasJoined))
	if err != nil {
		return provider.Check{}, err
	}
	first, second := cells[0].Machine, cells[1].Machine
	check := provider.Check{Found: fmt.Sprintf("%s and %s (%s) joined after %s", first.ID, second.ID, first.InstanceType, took)}
	if first.Launch != second.Launch {
		check.Problem, check.Fix = check.Found+", but took a call each", "if that is always so, a large batch of pods will start slowly"
	}
	return check, nil
}

func (t *trial) stopAll(ctx context.Context) (provider.Check, error) {
	isStopped := func(cell protocol.NodeSummary) bool { return cell.Power == protocol.Stopped && cell.Ending == nil }
	_, took, err := t.await(ctx, node.StopDeadline, t.allAre(isStopped))
	return provider.Check{Found: fmt.Sprintf("both had stopped after %s", took)}, err
}

// consoleOf must come before the machine's termination, which takes the console with it.
func consoleOf(ctx context.Context, cloud provider.Examiner, id string) string {
	ctx, cancel := context.WithTimeout(ctx, consoleTimeout)
	defer cancel()
	text, err := cloud.Console(ctx, id)
	// A console has escape sequences, which must not reach the user's terminal.
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text))
	switch {
	case err != nil:
		return fmt.Sprintf("The console of %s could not be read: %v", id, err)
	case text == "":
		return fmt.Sprintf("The console of %s is empty.", id)
	}
	lines := strings.Split(text, "\n")
	return fmt.Sprintf("The console of %s ends:\n%s", id, strings.Join(lines[max(0, len(lines)-consoleLines):], "\n"))
}

// awaitNoLeftovers asks the cloud itself, since the log knows only of machines.
func awaitNoLeftovers(ctx context.Context, cloud provider.Examiner) error {
	for deadline := time.Now().Add(leftoversTimeout); ; {
		left, err := cloud.Leftovers(ctx)
		switch {
		case err == nil && len(left) == 0:
			return nil
		case time.Now().Before(deadline) && backoff.Sleep(ctx, leftoversPoll):
		case err != nil:
			return fmt.Errorf("the cells have ended, but what they left could not be listed: %w", err)
		default:
			return fmt.Errorf("these still exist, and are billed until you delete them: %s", strings.Join(left, ", "))
		}
	}
}
