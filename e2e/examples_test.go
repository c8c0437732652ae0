//go:build e2e && linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/dev/testbed/manual"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func usage(t testing.TB, example string) string {
	t.Helper()
	return manual.Usage(t, inRepository(t, "examples/"+example))
}

func TestExamples(t *testing.T) {
	asRootAndNot(t, func(r *reader) {
		r.up()
		equal(r, "warnings", r.run("apply", "--dry-run", "-f", "examples").exits(0).stderr, "")
		r.follow(usage(r, "job.yaml"), prints("pod/sum created"), prints("succeeded"), prints("the sum is 500500"))

		forward := r.follow(usage(r, "service.yaml"), prints("pod/web created"), prints("pod/web"), staysAfter("127.0.0.1:8080"))
		equal(r, "the page", fetch(r, "http://127.0.0.1:8080"), "Hello from a cell")
		interrupt(forward)
		r.pipe("{apiVersion: v1, kind: ConfigMap, metadata: {name: pages}}", "apply", "-f", "-").ok()
		r.run("wait", "--for=jsonpath={.status.containerStatuses[0].ready}=false", "pod/web", "--timeout", "1m").ok()

		r.follow(usage(r, "daemonset.yaml"), prints("load created"), prints("rolled out"),
			prints("load"), staysAfter(r.pod("web").Spec.NodeName+" has the load"))
		r.run("wait", "--for=condition=Ready", "pod/web", "--timeout", "1m").ok()
		equal(r, "restarts", r.pod("web").Status.ContainerStatuses[0].RestartCount, 0)
	})
}

// fetch tries until it gets the status 200.
func fetch(t testing.TB, url string) string {
	t.Helper()
	var body []byte
	until(t, func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s gives %s: %s", url, response.Status, body)
		}
		return err
	})
	return string(body)
}

func TestEC2Example(t *testing.T) {
	inAccount(t, func(a *account) {
		r := a.newReader()
		read := func(example string) string {
			text, err := os.ReadFile(inRepository(r, "examples/"+example))
			testbed.Must(r, err)
			return string(text)
		}
		own := strings.NewReplacer(
			"subnet-0a1b2c3d", ec2test.SubnetA, "subnet-4e5f6a7b", ec2test.SubnetB,
			"sg-0a1b2c3d", ec2test.DefaultGroup, "172.31.0.10", ec2test.RouterAddress,
		).Replace(read("ec2/cellactor.yaml"))
		// AWS has not signed the stand-in's identity documents.
		r.write("examples/ec2/cellactor.yaml", own+"  identityCertificate: "+a.config.EC2.IdentityCertificate+"\n")
		// The controller asks an image's registry for its architectures.
		r.write("examples/job.yaml", strings.ReplaceAll(read("job.yaml"), "busybox:1.37", r.busybox()))
		r.follow(usage(r, "ec2/cellactor.yaml"), prints(ec2test.CallerARN), isReady, prints("an hour"))
		r.follow(usage(r, "job.yaml"), prints("pod/sum created"), prints("succeeded"), prints("the sum is 500500"))
		a.awaitEmpty(1)
	})
}
