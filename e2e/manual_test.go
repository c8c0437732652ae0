//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nkeys"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func TestManualREADME(t *testing.T) {
	asRootAndNot(t, func(r *reader) {
		r.follow(block(r, "README.md", "cellactor up &"),
			isReady, prints("pod/hello created"), prints("succeeded"), prints("hello from a cell"), prints("Succeeded   0 "),
			prints("Finished as Succeeded"), staysAfter("http://127.0.0.1:"), prints("no pod or cell is left"))
		r.controller.wait().ok()

		r.up()
		r.bringHome("nats")
		r.follow(block(r, "README.md", "nats req"), succeeds, staysAfter("Subscribing"), prints(`"ok":true`), staysAfter("PodCreated"))
		r.latest("nats sub 'cell.state").awaitOutput(`"phase":"Succeeded"`)
	})
}

func TestManualSecretsAuditAndBackups(t *testing.T) {
	asRootAndNot(t, func(r *reader) {
		r.up()
		r.write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: sesame}}")
		r.follow(block(r, "docs/secrets.md", "secret.yaml"), prints("created"), prints("secret/db"), prints("password"), prints("deleted"))

		r.startService("web")
		export := r.run("audit", "log", "-o", "jsonl").ok()
		r.write("log.jsonl", export)
		now := fmt.Sprint(strings.Count(export, "\n"))
		r.follow(strings.ReplaceAll(block(r, "docs/audit.md", "--at 2h"), "1234", now),
			prints("No resources"), prints("phase: Running"), prints("pod/web"))
		r.follow(block(r, "docs/audit.md", "> checkpoint"), prints("every invariant holds"), prints("what it was at the checkpoint"))

		r.follow(block(r, "docs/backup.md", "openssl"), succeeds, prints("backed up"))
		r.controller.kill()
		r.follow("rm -r "+r.data.Store(), succeeds)
		r.follow(block(r, "docs/backup.md", "cellactor resume"), prints("restored the log"),
			isReady, prints("stays paused"), prints("is running"))
		equal(r, "restarts", r.awaitPhase("web", corev1.PodRunning).Status.ContainerStatuses[0].RestartCount, 0)
	})
}

func TestManualUsers(t *testing.T) {
	onSite(t, func(s *site) {
		r := s.newReader()
		r.up("--listen", "0.0.0.0:4222")
		key, err := nkeys.CreateUser()
		testbed.Must(r, err)
		own, err := key.PublicKey()
		testbed.Must(r, err)
		r.follow(strings.ReplaceAll(block(r, "docs/security.md", "user add"), "UD…", own),
			prints("ci.nk"), prints("added"), prints(own), prints("removed"))

		// A new key for ci, who has copies of the files, and not the data directory.
		r.run("user", "add", "ci", "--role", "operator", "-n", "builds", "--key-file", "new.nk").ok()
		r.follow("cp "+r.data.CA()+" ca.pem; export NATS_URL=tls://127.0.0.1:4222 NATS_NKEY=new.nk NATS_CA=ca.pem CELLACTOR_DATA_DIR=none",
			succeeds, succeeds)
		r.follow("cellactor run job -n builds --wait --image "+r.busybox()+" -- echo built", prints("built"))
		testbed.NeedProgram(r, "nats")
		r.follow("cellactor audit log -n builds; nats sub --stream CELL_LOG --all 'cell.log.*.builds.>'",
			prints("[ci]"), staysAfter("PodCreated"))
		r.follow("cellactor get pods", prints("Completed"))
		r.enter("cellactor get pods -n default").wait().exits(1, "confined to the namespaces builds")
		r.enter("cellactor ui").wait().exits(1, "may read all of the log")
		r.enter("NATS_NKEY=ci.nk cellactor get pods -n builds").wait().exits(1, "does not accept the key")
		until(r, func() error {
			const want = "Denied a request: list pod in namespace default  [ci]"
			if denied := r.run("audit", "log", "--type", "CommandDenied").ok(); !strings.Contains(denied, want) {
				return fmt.Errorf("the denials are:\n%s", denied)
			}
			return nil
		})
	})
}

func TestManualSessions(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		r := s.newReader()
		r.up()
		web := r.script("web", corev1.RestartPolicyAlways, "trap exit TERM", "httpd -f -h /srv & wait")
		shell := r.script("shell", corev1.RestartPolicyNever, "exec cat")
		web.Spec.Containers = append(web.Spec.Containers, corev1.Container{
			Name: "proxy", Image: r.busybox(), Command: []string{"sh", "-c", "trap exit TERM; sleep 600 & wait"},
		})
		shell.Spec.Containers[0].Stdin, shell.Spec.Containers[0].TTY, shell.Spec.TerminationGracePeriodSeconds = true, true, new(int64(0))
		r.apply(web)
		r.apply(shell)
		r.run("wait", "--for=condition=Ready", "pod/web", "pod/shell", "--timeout", "1m").ok()
		r.follow(block(r, "docs/jobs.md", "cellactor exec"), prints("localhost"), succeeds,
			staysAfter(""), staysAfter("127.0.0.1:8080"), prints("proxy"))
		r.follow("cellactor audit log pod/shell -f", staysAfter("attach"))
	})
}

func TestManualHostsAndDaemonSets(t *testing.T) {
	onSite(t, func(s *site) {
		testbed.NeedRoot(s)
		testbed.NewOutside(s)
		s.loadManualsImages(s.data.Agent())
		r := s.newReader()
		r.follow(block(r, "docs/hosts.md", "cellactor token"), isReady, staysAfter(agentRuns), prints("NAME"))
		node := r.nodes()[0].Name
		r.awaitReady(node, corev1.ConditionTrue)

		r.write("shipper.yaml", block(r, "docs/daemonsets.md", "kind: DaemonSet"))
		r.follow(block(r, "docs/daemonsets.md", "shipper.yaml"), prints("created"),
			prints("rolled out"), prints("shipper"), prints(node), prints("deleted"))

		r.follow(strings.ReplaceAll(block(r, "docs/hosts.md", "cellactor drain"), "gpu-box", node),
			prints("labeled"), prints("tainted"), prints("drained"), prints("uncordoned"), prints("deleted"))
		r.latest("cellactor token").wait().exits(1, "was deleted")
	})
}

func TestManualKubernetes(t *testing.T) {
	onKube(t, func(k *kube) {
		testbed.NeedRoot(k)
		testbed.NewOutside(k)
		k.loadManualsImages(string(k.data))
		r := k.newReader()
		r.follow("mkdir -p .kube; cp $KUBECONFIG .kube/config; cp -r "+inRepository(r, "deploy")+" .", succeeds, succeeds, succeeds)
		ran := r.follow(block(r, "docs/kubernetes.md", "kubectl run"), isReady, staysAfter(`"msg":"registered"`), prints("deleted"))
		equal(r, "the pod's output is shown", strings.HasPrefix(ran.stdout.String(), "hello\n"), true)

		stopAll(r.controller)
		r.up("--listen", "0.0.0.0:4222")
		_, afterTheBuild, _ := strings.Cut(block(r, "docs/kubernetes.md", "make dist"), "\n")
		r.follow(afterTheBuild, prints("cellactor-kubelet created"), prints("secret/controller created"))
	})
}

// stopAll takes the last first, so that no standby takes over.
func stopAll(processes ...*process) {
	for _, p := range slices.Backward(processes) {
		p.signal(syscall.SIGINT)
		p.wait()
	}
}

func TestManualClusterReplacesAServerAndRotatesItsKeys(t *testing.T) {
	onCluster(t, func(s *site) {
		const data = "trial/controller"
		r := s.newReader()
		serves, standsBy := staysAfter("Server is ready"), staysAfter(`"msg":"standing by"`)
		s.loadManualsImages("cache")
		trial := strings.Replace(block(r, "docs/operations.md", "--out trial"), "\n", "\nmv cache/images "+data+"\n", 1)
		r.follow(trial, prints("wrote trial"), succeeds, serves, serves, serves, succeeds, isReady, standsBy, prints("hello"))
		s.env = append(s.env, "CELLACTOR_DATA_DIR="+data)
		web := r.startCounter("web")
		server := func(n int) *process { return r.latest(fmt.Sprint("nats-server -c trial/nats-", n)) }

		stopAll(server(2))
		r.follow("rm -r trial/nats-2; cellactor cluster-config --out again --install-dir $PWD/trial/nats-2; mv again/nats-2 trial",
			succeeds, succeeds, succeeds)
		r.follow("nats-server -c trial/nats-2/nats.conf --http_port 8222 &", serves)
		fetch(r, "http://127.0.0.1:8222/healthz")
		// Without the new server there would be no majority now.
		stopAll(server(1))
		r.run("audit", "verify").ok()
		r.runJob("after-the-replacement")

		stopAll(server(2), server(3), r.controller, r.latest("cellactor up"))
		r.follow(`cp trial/controller/keys/admin.nk old.nk
			rm trial/controller/keys/{admin.nk,controller.nk,system.nk,issuer.nk,routes.key}
			for n in 1 2 3; do cellactor cluster-config --out new-$n --install-dir $PWD/trial/nats-$n; cp new-$n/nats-$n/* trial/nats-$n; done
			nats-server -c trial/nats-1/nats.conf &
			nats-server -c trial/nats-2/nats.conf &
			nats-server -c trial/nats-3/nats.conf &
			cellactor up &`, succeeds, succeeds, succeeds, serves, serves, serves, isReady)
		r.enter(`eval "$(cellactor env)"; NATS_NKEY=old.nk cellactor get pods`).wait().exits(1, "does not accept the key")
		r.runJob("after-the-rotation")
		web.wantUndisturbed()
	})
}
