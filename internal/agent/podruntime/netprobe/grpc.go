package netprobe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// The health protocol has one field each way, which is too little to link a gRPC
// library for.
const (
	checkPath = "/grpc.health.v1.Health/Check"
	// serviceTag is field 1 as a string, and serving is field 1 as the enum SERVING.
	serviceTag = 0x0a
	serving    = "\x08\x01"
	// A message follows a flag for compression and four bytes of length.
	prefixBytes = 5
)

// GRPC passes if the health service says that service is SERVING.
func (t Target) GRPC(ctx context.Context, port int, service string) error {
	message := append(binary.AppendUvarint([]byte{serviceTag}, uint64(len(service))), service...)
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+t.hostPort("", port)+checkPath, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "User-Agent": {probeAgent}}

	transport := t.transport()
	defer transport.CloseIdleConnections()
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	if err != nil {
		return err
	}
	// A call that fails at once has its status among the headers.
	if status := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")); status != "0" {
		return fmt.Errorf("the health check ended with gRPC status %.8q and HTTP status %d", status, response.StatusCode)
	}
	if len(answer) < prefixBytes || !bytes.HasPrefix(answer[prefixBytes:], []byte(serving)) {
		return errors.New("the service is not SERVING")
	}
	return nil
}
