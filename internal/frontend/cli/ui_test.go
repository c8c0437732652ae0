package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
)

func TestUIPrintsAURLThatFollowsTheLogAndHasALinksView(t *testing.T) {
	printed, stdout := io.Pipe()
	root := NewRoot(&Globals{}, "test")
	root.SetOut(stdout)
	root.SetArgs([]string{"ui", "http://127.0.0.1:1/#labels=a%3Db%26&select=ci/x@7", "--data-dir", string(controllertest.Start(t))})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() { stdout.CloseWithError(root.ExecuteContext(ctx)) }()

	lines := bufio.NewReader(printed)
	url, err := lines.ReadString('\n')
	if !regexp.MustCompile(`^http://127\.0\.0\.1:\d+/[A-Z2-7]{26,}/#labels=a%3Db%26&select=ci/x@7\n$`).MatchString(url) {
		t.Fatalf("it printed %q, %v", url, err)
	}
	home, _, _ := strings.Cut(url, "#")
	feed, _, err := websocket.Dial(ctx, home+"api/feed", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer feed.CloseNow()
	for update := []byte{}; !strings.Contains(string(update), `"lost":"","loading":false`); {
		_, update, err = feed.Read(t.Context())
		if err != nil {
			t.Fatalf("the feed ended with %v", err)
		}
	}
	interrupt()
	if _, err := lines.ReadByte(); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}
