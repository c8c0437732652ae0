package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/engine/backoff"
)

const (
	// inFlight bounds a transfer's requests, and so its memory and what a heartbeat on the same connection waits behind.
	inFlight = 4
	// linksAtOnce bounds the HTTP requests for one batch.
	linksAtOnce = 8
	linkTimeout = 2 * time.Minute
	// retryLinksFor is how long S3 may keep failing before a transfer does.
	retryLinksFor = time.Minute
)

// A Remote moves trees to and from one namespace of the store.
type Remote struct {
	Call Call
	// MaxSize, if set, makes Save refuse a larger tree before it has sent all of it.
	MaxSize int64
	// OnProgress, if set, hears of bytes that have been moved, and of bytes that the store had already.
	// It is called concurrently.
	OnProgress func(moved, known int64)
	// Locate, if set, may give the path at which a file of a Save lies, and will stay unchanged. The puts then have Places.
	Locate func(*os.File) string

	transfer uint16
}

var linkClient = &http.Client{
	Timeout:   linkTimeout,
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: inFlight * linksAtOnce, IdleConnTimeout: time.Minute},
}

func (r Remote) progress(moved, known int) {
	if r.OnProgress != nil {
		r.OnProgress(int64(moved), int64(known))
	}
}

// Resend stores the blobs of a put that was kept for later, whether the store takes them itself or gives links.
func (r Remote) Resend(ctx context.Context, put Request) error {
	parts, err := Split(put.Blobs, put.Data)
	if err != nil {
		return err
	}
	r.transfer = put.Transfer
	return r.store(ctx, put.Scope, put.Blobs, parts, nil)
}

// store sends those of a batch's blobs that the scope lacks.
func (r Remote) store(ctx context.Context, scope string, blobs []Blob, parts [][]byte, places map[Blob][]Place) error {
	return retryLinks(ctx, func() error {
		answer, err := r.Call(ctx, Request{Op: Offer, Scope: scope, Blobs: blobs, Transfer: r.transfer})
		if err != nil {
			return err
		}
		put := Request{Op: Put, Scope: scope, Transfer: r.transfer}
		var missing [][]byte
		for _, i := range answer.Missing {
			if i < 0 || i >= len(blobs) {
				return errors.New("the file store's answer names a blob that was not offered")
			}
			for _, place := range places[blobs[i]] {
				place.At += sizeOf(put.Blobs)
				put.Places = append(put.Places, place)
			}
			put.Blobs, missing = append(put.Blobs, blobs[i]), append(missing, parts[i])
		}
		switch {
		case len(answer.Links) > 0:
			_, err = followAll(ctx, http.MethodPut, answer.Links, missing)
		case len(missing) > 0:
			put.Data = joined(missing)
			_, err = r.Call(ctx, put)
		}
		if err == nil {
			r.progress(sizeOf(put.Blobs), sizeOf(blobs)-sizeOf(put.Blobs))
		}
		return err
	})
}

// fetch gives a batch's blobs, one after another, once it has checked their digests.
func (r Remote) fetch(ctx context.Context, tree events.Tree, blobs []Blob) (data []byte, err error) {
	err = retryLinks(ctx, func() error {
		answer, err := r.Call(ctx, Request{Op: Get, Scope: tree.Scope, Tree: tree, Blobs: blobs})
		data = answer.Data
		if err == nil && len(answer.Links) > 0 {
			var parts [][]byte
			parts, err = followAll(ctx, http.MethodGet, answer.Links, make([][]byte, len(blobs)))
			data = joined(parts)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	parts, err := Split(blobs, data)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	r.progress(size, 0)
	return data[:size], nil
}

func joined(parts [][]byte) []byte {
	if len(parts) == 1 {
		return parts[0]
	}
	return slices.Concat(parts...)
}

func sizeOf(blobs []Blob) (size int) {
	for _, blob := range blobs {
		size += blob.Size
	}
	return size
}

// A linkError may pass, with time or with a newly signed link.
type linkError struct{ error }

func retryLinks(ctx context.Context, try func() error) error {
	var failingSince time.Time
	for failures := 1; ; failures++ {
		err := try()
		if _, mayPass := errors.AsType[linkError](err); !mayPass {
			return err
		}
		if failures == 1 {
			failingSince = time.Now()
		}
		if time.Since(failingSince) > retryLinksFor || !backoff.Sleep(ctx, backoff.Quick.Delay(failures, err.Error())) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

func followAll(ctx context.Context, method string, links []Link, bodies [][]byte) ([][]byte, error) {
	if len(links) != len(bodies) {
		return nil, errors.New("the file store's answer lacks a link for each blob")
	}
	answers := make([][]byte, len(links))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(linksAtOnce)
	for i, link := range links {
		group.Go(func() (err error) {
			answers[i], err = follow(ctx, method, link, bodies[i])
			return err
		})
	}
	return answers, group.Wait()
}

func follow(ctx context.Context, method string, link Link, body []byte) ([]byte, error) {
	return link.follow(ctx, linkClient, method, io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))))
}

// Put sends a body of any size, for as long as ctx lasts.
func (link Link) Put(ctx context.Context, body *io.SectionReader) error {
	_, err := link.follow(ctx, &http.Client{Transport: linkClient.Transport}, http.MethodPut, body)
	return err
}

// follow keeps the URL out of its errors, because whoever has the URL can use it.
func (link Link) follow(ctx context.Context, client *http.Client, method string, body *io.SectionReader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, link.URL, http.NoBody)
	if err != nil {
		return nil, errors.New("the file store has given a link that is no URL")
	}
	if request.ContentLength = body.Size(); request.ContentLength > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(body, 0, body.Size())), nil }
		request.Body = io.NopCloser(body)
	}
	for name, value := range link.Header {
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	if withURL, is := errors.AsType[*url.Error](err); is {
		err = withURL.Err
	}
	if err != nil {
		return nil, linkError{fmt.Errorf("reach %s: %w", request.Host, err)}
	}
	defer response.Body.Close()
	var answer bytes.Buffer
	answer.Grow(int(min(max(response.ContentLength, 0), MaxBlob)) + bytes.MinRead)
	_, err = answer.ReadFrom(io.LimitReader(response.Body, MaxBlob))
	switch {
	case response.StatusCode == http.StatusNotFound && method == http.MethodGet:
		return nil, commands.Refuse(commands.NotFound, "%s no longer has a part of the files, so their tree %s", request.Host, Lost)
	case response.StatusCode != http.StatusOK:
		return nil, linkError{fmt.Errorf("%s answers a %s with %s", request.Host, method, response.Status)}
	case err != nil:
		return nil, linkError{fmt.Errorf("read from %s: %w", request.Host, err)}
	}
	return answer.Bytes(), nil
}
