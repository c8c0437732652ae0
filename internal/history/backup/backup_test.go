package backup

import (
	"bytes"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestABackupIsCalledCutShortWhereverItIsCut(t *testing.T) {
	var whole bytes.Buffer
	testbed.Must(t, Write(t.Context(), nil, Head{}, &whole))
	for length := range whole.Len() {
		if _, err := Open(bytes.NewReader(whole.Bytes()[:length])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("with %d of %d bytes: %v", length, whole.Len(), err)
		}
	}
	_, err := Open(&whole)
	testbed.Must(t, err)
}
