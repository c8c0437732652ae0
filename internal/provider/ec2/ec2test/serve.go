package ec2test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// InProcessURL is an endpoint for use with Client. The name never resolves.
const InProcessURL = "http://aws.invalid"

// ServeHTTP answers for every service.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if lost := c.answer(w, r); lost {
		panic(http.ErrAbortHandler)
	}
}

// Serve puts the cloud on loopback until the test ends.
func (c *Cloud) Serve(t testing.TB) (url string) {
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	defer c.lock()()
	c.url = server.URL
	return c.url
}

// Env points an SDK at the cloud, and away from all else. Its endpoint is
// InProcessURL until Serve is called.
func (c *Cloud) Env() []string {
	defer c.lock()()
	return []string{
		"AWS_ENDPOINT_URL=" + c.url,
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Client reaches the cloud with no socket, whatever the URL.
func (c *Cloud) Client() *http.Client { return &http.Client{Transport: inProcess{c}} }

type inProcess struct{ cloud *Cloud }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	if lost := p.cloud.answer(recorder, r); lost {
		return nil, io.ErrUnexpectedEOF
	}
	// A hook may have ended the caller.
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}
