package backup

import (
	"bytes"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func FuzzOpen(f *testing.F) {
	var sample bytes.Buffer
	testbed.Must(f, Write(f.Context(), nil, Head{Keys: map[string][]byte{"join.key": []byte("key")}}, &sample))
	testbed.Seed(f, 200, sample.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := Open(bytes.NewReader(data)); err == nil && (r.Format != format || len(r.data) > maxEntry) {
			t.Errorf("it opens as %+v", r.Head)
		}
	})
}
