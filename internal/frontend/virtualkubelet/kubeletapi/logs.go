package kubeletapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/mux"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/system/lines"
)

// logs is not the library's handler, which cannot tell --tail=0 from no --tail.
func (s *Server) logs(w http.ResponseWriter, request *http.Request) {
	ctx, names := request.Context(), mux.Vars(request)
	read, style, err := parseLogOptions(request.URL.Query())
	if err != nil {
		refuse(w, err)
		return
	}
	read.Container, read.WholeLines = names["container"], true
	c, pod, err := s.podOf(request)
	if err == nil {
		err = checkOutput(ctx, c, client.TargetOf(pod), read)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	out := flushing{w}
	_, _ = out.Write(nil) // The API server waits for the header.
	output, notes := c.Output(ctx, client.TargetOf(pod), read), io.Writer(out)
	if read.Stream != client.BothStreams {
		output, notes = lines.Whole(output), io.Discard
	}
	if err := lines.Copy(style.Apply(output), out, out, notes); err != nil {
		panic(http.ErrAbortHandler) // A clean end would pass for the whole output.
	}
}

// checkOutput finds errors before the header is sent, while they can still set the HTTP status.
func checkOutput(ctx context.Context, c *client.Client, pod commands.Get, read client.OutputOptions) error {
	read.Follow, read.Tail = false, new(int64(0))
	for _, err := range c.Output(ctx, pod, read) {
		return err
	}
	return nil
}

// refuse answers BadRequest even for NotFound, since the API server passes on the text of that status only.
func refuse(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if errors.Is(err, client.ErrNoController) {
		status = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), status)
}

func parseLogOptions(query url.Values) (read client.OutputOptions, style lines.Style, err error) {
	for name := range query {
		var count uint64
		text := query.Get(name)
		switch name {
		case "follow":
			read.Follow, err = strconv.ParseBool(text)
		case "previous":
			read.Previous, err = strconv.ParseBool(text)
		case "timestamps":
			style.Timestamps, err = strconv.ParseBool(text)
		case "tailLines":
			count, err = strconv.ParseUint(text, 10, 63)
			read.Tail = new(int64(count))
		case "limitBytes":
			count, err = strconv.ParseUint(text, 10, 63)
			style.Limit = int64(count)
		case "sinceSeconds":
			count, err = strconv.ParseUint(text, 10, 63)
			style.Since = time.Unix(max(0, time.Now().Unix()-int64(count)), 0)
		case "sinceTime":
			style.Since, err = time.Parse(time.RFC3339, text)
		case "stream":
			if text != corev1.LogStreamAll {
				read.Stream = client.OutputStream(strings.ToLower(text))
			}
		default:
			err = errors.New("there is no such option")
		}
		if err != nil {
			return read, style, fmt.Errorf("%s: %w", name, err)
		}
	}
	return read, style, nil
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.ResponseWriter.Write(data)
	return n, cmp.Or(err, http.NewResponseController(f.ResponseWriter).Flush())
}
