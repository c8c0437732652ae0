package podruntime_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime"
	"github.com/cellactor/cellactor/internal/agent/podruntime/redact"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// A confider is a fake observer whose every Secret holds the same value.
type confider struct {
	workload.Observer
	value string
}

func (c confider) Values(ctx context.Context, _ events.Claim, _ events.Key, known uint64) (workload.Values, error) {
	if known != 0 {
		<-ctx.Done()
	}
	return workload.Values{Revision: 1, Found: true, Data: map[string][]byte{"PASSWORD": []byte(c.value)}}, ctx.Err()
}

func TestWhatRuncQuotesOfASecretIsHidden(t *testing.T) {
	t.Parallel()
	const secret = "open\"sesame\n"
	b := newBench(t, func(o *podruntime.Options) { o.Observer = confider{o.Observer, secret} })
	quoted := b.container("quoted")
	quoted.Command = []string{"/bin/$(PASSWORD)"}
	db := corev1.LocalObjectReference{Name: "db"}
	quoted.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: db}}}
	b.run(never, b.container("main", "trap"), quoted)
	status := b.awaitSummary("Running running StartError:128")
	_, err := b.runtime.Exec(t.Context(), b.workload.Claim, "main", workload.Command{Args: []string{"/bin/" + secret}},
		workload.Stdio{Stdout: io.Discard, Stderr: io.Discard})
	for _, message := range []string{status.ContainerStatuses[1].State.Terminated.Message, fmt.Sprint(err)} {
		if strings.Contains(message, "sesame") || !strings.Contains(message, "/bin/"+redact.Mark) {
			t.Errorf("got %q", message)
		}
	}
}
