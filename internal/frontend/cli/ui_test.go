package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
)

func TestUIPrintsAURLThatFollowsTheLog(t *testing.T) {
	printed, stdout := io.Pipe()
	root := NewRoot(&Globals{}, "test")
	root.SetOut(stdout)
	root.SetArgs([]string{"ui", "--data-dir", string(controllertest.Start(t))})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() { stdout.CloseWithError(root.ExecuteContext(ctx)) }()

	lines := bufio.NewReader(printed)
	url, err := lines.ReadString('\n')
	if !regexp.MustCompile(`^http://127\.0\.0\.1:\d+/[A-Z2-7]{26,}/\n$`).MatchString(url) {
		t.Fatalf("it printed %q, %v", url, err)
	}
	feed, err := http.Get(strings.TrimSpace(url) + "api/feed")
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Body.Close()
	for updates := bufio.NewScanner(feed.Body); !strings.Contains(updates.Text(), `"lost":"","loading":false`); {
		if !updates.Scan() {
			t.Fatalf("the feed ended with %v", updates.Err())
		}
	}
	interrupt()
	if _, err := lines.ReadByte(); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}
