package session

import (
	"bytes"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func FuzzDecode(f *testing.F) {
	testbed.Seed(f, 200, Request{Op: Write, Session: "id", Stream: 1, Seq: 2, Data: []byte("typed")}.Encode(),
		Response{{Kind: Stdout, Data: []byte("said")}, {Kind: Exit, Data: []byte("7")}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if request, err := DecodeRequest(data); err == nil {
			if again, err := DecodeRequest(request.Encode()); err != nil || !bytes.Equal(again.Encode(), request.Encode()) {
				t.Errorf("%+v comes back as %+v, %v", request, again, err)
			}
		}
		if response, err := DecodeResponse(data); err == nil && !bytes.Equal(response.Encode(), data) {
			t.Errorf("%q comes back as %q", data, response.Encode())
		}
	})
}
