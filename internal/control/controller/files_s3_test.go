package controller_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/control/filestore/s3store"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// askMoto gives "" if it does not answer with success.
func askMoto(t *testing.T, method, address string) string {
	request, err := http.NewRequestWithContext(t.Context(), method, address, nil)
	testbed.Must(t, err)
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return response.Status + string(body)
}

// startMoto gives the endpoint of an S3 that has the bucket "files".
func startMoto(t *testing.T) string {
	program := testbed.NeedProgram(t, "moto_server")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	testbed.Must(t, listener.Close())
	endpoint := "http://127.0.0.1:" + port
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL_S3": endpoint,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
	} {
		t.Setenv(name, value)
	}
	moto := exec.CommandContext(t.Context(), program, "-H", "127.0.0.1", "-p", port)
	testbed.Must(t, moto.Start())
	t.Cleanup(func() { _ = moto.Wait() }) // It has been killed.
	testbed.Eventually(t, "moto has the bucket", func() bool { return askMoto(t, http.MethodPut, endpoint+"/files") != "" })
	return endpoint
}

func TestFilesInS3(t *testing.T) {
	endpoint, ctx := startMoto(t), t.Context()
	newRig := func(bucket string) *rig {
		r := &rig{TB: t, options: setup{Options: controllertest.Options(t)}}
		r.options.OpenBucket, r.options.Config.Files.S3 = s3store.Open, &config.S3{Bucket: bucket, Prefix: "ci/"}
		r.options.FileTimes = briefTimes
		return r
	}
	wantNoStart := func(r *rig, text string) {
		c, err := controllertest.Try(t, r.options.Options)
		c.Stop()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the start gives %v, want %q", err, text)
		}
	}
	absent := newRig("absent")
	wantNoStart(absent, "NoSuchBucket")
	if checks := absent.options.Doctor(ctx, false); len(checks) == 0 || !strings.Contains(checks[0].Problem, "NoSuchBucket") {
		t.Errorf("doctor says %+v", checks)
	}

	r, neighbour := newRig("files"), newRig("files")
	r.up()
	neighbour.up()
	dir := r.dirWith(map[string]string{"large": string(randomBytes(files.MaxBlob + 5)), "small": "text"})
	mine, err := r.client.Upload(ctx, dir, client.UploadOptions{Name: "src"})
	testbed.Must(t, err)
	if theirs, err := neighbour.client.Upload(ctx, dir, client.UploadOptions{Name: "src"}); err != nil || theirs.Known > 0 {
		t.Fatalf("the other cluster: %+v, %v", theirs, err)
	}
	neighbour.accept(commands.CommandSubject(events.KindUpload, "delete"), "name: src")

	offer := files.Request{Op: files.Offer, Scope: files.Uploads, Blobs: []files.Blob{files.BlobOf([]byte("never sent"))}}
	answer, err := r.client.FileStore("default").Call(ctx, offer)
	testbed.Must(t, err)
	link, err := url.Parse(answer.Links[0].URL)
	testbed.Must(t, err)
	if signed := link.Query().Get("X-Amz-SignedHeaders"); !strings.Contains(signed, "content-length") ||
		!strings.Contains(signed, "x-amz-checksum-sha256") || link.Query().Get("X-Amz-Expires") != "300" {
		t.Errorf("the link signs %q, for %s s", signed, link.Query().Get("X-Amz-Expires"))
	}

	artifact := r.wantUploadToBorrow()
	r.await(r.accept(commands.DeletePod, "name: lender"), commands.StageDeleted)
	r.archive()
	r.moveTo(r.backUp())
	r.accept(commands.Resume, "")
	testbed.Must(t, r.client.VerifyTree(ctx, "", artifact))

	// The log may be ahead of the records of trees.
	conn, err := r.controller.ConnectAsCell("none")
	testbed.Must(t, err)
	js, err := jetstream.New(conn)
	testbed.Must(t, err)
	testbed.Must(t, js.DeleteStream(ctx, filestore.TreeStream))
	conn.Close()
	r.restart()
	testbed.Must(t, r.client.VerifyTree(ctx, "", mine.Tree))
	if again, err := r.client.Upload(ctx, dir, client.UploadOptions{}); err != nil || again.Moved > 0 {
		t.Errorf("after a restart: %+v, %v", again, err)
	}
	testbed.Eventually(t, "the other cluster has collected its copy", func() bool { return neighbour.controller.FileBytes() == 0 })
	if copies := strings.Count(askMoto(t, http.MethodGet, endpoint+"/files"), strings.TrimPrefix(mine.Tree.Digest, "sha256:")); copies != 1 {
		t.Errorf("the bucket has %d copies of the root", copies)
	}
	testbed.Must(t, r.client.VerifyTree(ctx, "", mine.Tree))

	r.controller.Stop()
	r.options.Config.Files.S3 = nil
	wantNoStart(r, "files.abandonPrevious")
	r.options.Config.Files.AbandonPrevious = true
	r.up()
	r.wantRefusal(r.client.VerifyTree(ctx, "", mine.Tree), commands.NotFound, "not in the file store")
}
