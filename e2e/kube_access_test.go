//go:build e2e && linux

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// callKubelet gives the status and the body of a request to the kubelet API.
func (k *kube) callKubelet(path, token string, certificates ...tls.Certificate) (int, string) {
	k.Helper()
	ca, err := os.ReadFile(k.Path("ca.crt"))
	testbed.Must(k, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	request, err := http.NewRequest(http.MethodGet, "https://"+kubeletAddress+path, nil)
	testbed.Must(k, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	transport := http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: certificates}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	testbed.Must(k, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testbed.Must(k, err)
	return response.StatusCode, string(body)
}

func TestKubeletAPIAsksTheClusterWhoMay(t *testing.T) {
	onKube(t, func(k *kube) {
		k.Issue("kubelet")
		k.join("--tls-cert-file", k.Path("kubelet.crt"), "--tls-private-key-file", k.Path("kubelet.key"))
		k.launch(k.service("web", corev1.RestartPolicyAlways))
		k.kubectl("create", "serviceaccount", "reader").ok()
		k.kubectl("create", "clusterrole", "reader", "--verb=get", "--resource=nodes/metrics,nodes/proxy", "--resource-name=cellactor").ok()
		k.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader", "--group=readers").ok()
		reader, nobody := k.kubectl("create", "token", "reader").ok(), k.kubectl("create", "token", "default").ok()
		member, outsider := k.Issue("member", "readers"), k.Issue("outsider")
		forged := testbed.NewControlPlane(k, filepath.Join(k.home, "other")).Issue("admin", "system:masters")

		const logs, exec = "/containerLogs/default/web/main", "/exec/default/web/main?command=id&output=1"
		want := func(status int, who, path, token string, certificates ...tls.Certificate) {
			k.Helper()
			if got, body := k.callKubelet(path, token, certificates...); got != status {
				k.Errorf("%s gets %d for %s, want %d: %s", who, got, path, status, body)
			}
		}
		for _, path := range []string{
			logs, exec, "/attach/default/web/main", "/portForward/default/web", "/pods", "/stats/summary", "/metrics/resource", "/healthz", "/",
		} {
			want(http.StatusUnauthorized, "an anonymous caller", path, "")
			want(http.StatusUnauthorized, "a made-up token", path, "made-up")
			want(http.StatusUnauthorized, "another cluster's admin", path, "", forged)
			want(http.StatusForbidden, "an account without a role", path, nobody)
			want(http.StatusForbidden, "a user without a role", path, "", outsider)
		}
		for path, status := range map[string]int{
			logs: http.StatusOK, "/metrics/resource": http.StatusOK, "/pods": http.StatusOK,
			exec: http.StatusForbidden, "/stats/summary": http.StatusForbidden,
			logs + "?tailLines=many": http.StatusBadRequest, logs + "?limitBytes=-1": http.StatusBadRequest,
			"/containerLogs/default/%2A/main": http.StatusBadRequest,
		} {
			want(status, "the reader", path, reader)
			want(status, "a member of readers", path, "", member)
		}
	})
}

// joinReachably is join with a kubelet API that the API server can reach.
func (k *kube) joinReachably() {
	testbed.NeedRoot(k)
	const address = "192.0.2.7" // The API server is no proxy to loopback.
	k.background("ip", "address", "add", address, "dev", "lo").wait().ok()
	k.join("--listen", ":10250", "--node-ip", address)
}

func TestKubectlReachesAPod(t *testing.T) {
	onKube(t, func(k *kube) {
		k.joinReachably()
		pod := k.script("web", corev1.RestartPolicyAlways, "seq 3",
			"mkdir /www; seq 200000 > /www/page; httpd -p 127.0.0.1:8080 -h /www", k.witness.call("web"), "cat")
		pod.Spec.Containers[0].Stdin = true
		k.launch(pod)

		k.await("1\n2\n3\n", "logs", "web")
		for flag, want := range map[string]string{
			"--tail=0": "", "--tail=1": "3\n", "--limit-bytes=3": "1\n2", "--since-time=2100-01-01T00:00:00Z": "", "--since=1h": "1\n2\n3\n",
		} {
			equal(k, "logs "+flag, k.kubectl("logs", "web", flag).ok(), want)
		}
		k.kubectl("logs", "web", "--timestamps").ok("Z 3\n")
		k.kubectl("logs", "web", "--previous").exits(1, "has no previous run")

		ran := k.ctl(k)("input", "exec", "-i", "web", "--", "sh", "-c", "cat; echo trouble >&2; exit 7").exits(7, "trouble")
		equal(k, "the command's output", ran.stdout, "input")
		k.kubectl("exec", "web", "--", "absent").exits(1, "absent")
		k.kubectl("cp", "web:/www/page", "page").ok()
		page, err := os.ReadFile(filepath.Join(k.home, "page"))
		testbed.Must(k, err)
		equal(k, "the lines of the copy", bytes.Count(page, []byte("\n")), 200000)
		term := k.inTerminal("kubectl", "exec", "-it", "web", "--", "sh")
		term.typeUntil("stty size", "24 80")
		term.resize(30, 100)
		term.typeUntil("stty size", "30 100")
		fmt.Fprint(term, "exit 4\r")
		equal(k, "the shell's exit code", <-term.ended, 4)
		k.awaitSessionEnds("web", "7", "Failed", "0", "4")

		forward := k.background("kubectl", "port-forward", "web", "18080:8080")
		forward.awaitOutput("Forwarding from")
		for range 3 {
			response, err := (&http.Transport{}).RoundTrip(httptest.NewRequest(http.MethodGet, "http://127.0.0.1:18080/page", nil))
			testbed.Must(k, err)
			got, err := io.ReadAll(response.Body)
			testbed.Must(k, errors.Join(err, response.Body.Close()))
			equal(k, "the page came whole", bytes.Equal(got, page), true)
		}
		forward.kill()

		summary := decode[stats.Summary](k, k.kubectl("get", "--raw", "/api/v1/nodes/cellactor/proxy/stats/summary").ok())
		used := summary.Pods[0].Containers[0]
		if used.Name != "main" || *used.Memory.WorkingSetBytes == 0 || *used.CPU.UsageCoreNanoSeconds == 0 ||
			*summary.Node.CPU.UsageCoreNanoSeconds != *used.CPU.UsageCoreNanoSeconds {
			k.Errorf("the summary is %s", encode(k, summary))
		}
		k.kubectl("get", "--raw", "/api/v1/nodes/cellactor/proxy/metrics/resource").ok(
			`container_cpu_usage_seconds_total{container="main",namespace="default",pod="web"} `, "container_start_time_seconds{",
			"pod_memory_working_set_bytes{", "node_memory_working_set_bytes ")

		follower := k.background("kubectl", "logs", "-f", "web")
		attached := k.command("kubectl", "attach", "-i", "web")
		typed, err := attached.StdinPipe()
		testbed.Must(k, err)
		attach := start(k, attached)
		k.Cleanup(attach.kill)
		fmt.Fprintln(typed, "hello")
		attach.awaitOutput("hello\n")
		follower.awaitOutput("3\nhello\n")
		python := k.background(testbed.NeedProgram(k, "python-kubernetes"), inRepository(k, "e2e/testdata/kubeclient.py"))
		equal(k, "what the Python client got", python.wait().ok(), `exec ('hello\n', 'trouble\n', 3)
terminal ('both\r\n', '', 0)
upload ('uploaded', '', 0)
attach echoed
forward 200000
logs echoed
`)
		k.kubectl("delete", "pod", "web", "--now").ok()
		follower.wait().ok()
		attach.wait()

		k.ctl(k)("6 7", "run", "once", "-i", "--rm", "--restart=Never", "--image", k.busybox(),
			"--", "sh", "-c", "read a b; echo $((a*b)); exit 5").exits(5, "42")
		after := decode[stats.Summary](k, k.kubectl("get", "--raw", "/api/v1/nodes/cellactor/proxy/stats/summary").ok())
		if len(after.Pods) > 0 || *after.Node.CPU.UsageCoreNanoSeconds < *summary.Node.CPU.UsageCoreNanoSeconds {
			k.Errorf("without pods the summary is %s", encode(k, after))
		}
		k.awaitNothingLeft()
	})
}
