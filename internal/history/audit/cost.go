package audit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/history/archive"
)

// A Payer is what a row of a bill stands for. The fields beside Use are set only for UsePod, by the Grouping.
type Payer struct {
	Use       Use    `json:"use"`
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	UID       string `json:"uid,omitempty"`
	// Label is a label's value, and Unlabelled is for the pods that lack the label.
	Label      string `json:"label,omitempty"`
	Unlabelled bool   `json:"unlabelled,omitempty"`
}

// A Grouping says who pays for a pod.
type Grouping func(*corev1.Pod) Payer

// ByPod tells pods of one name apart.
func ByPod(pod *corev1.Pod) Payer {
	return Payer{Use: UsePod, Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID)}
}

// ByNamespace is a Grouping.
func ByNamespace(pod *corev1.Pod) Payer { return Payer{Use: UsePod, Namespace: pod.Namespace} }

// ByLabel groups by a label's value.
func ByLabel(key string) Grouping {
	return func(pod *corev1.Pod) Payer {
		value, has := pod.Labels[key]
		return Payer{Use: UsePod, Label: value, Unlabelled: !has}
	}
}

// A CostQuery says what to put on a bill.
type CostQuery struct {
	By Grouping
	// Namespace and Selector, if either is set, limit the bill to the pods that match. Time that no pod pays for is then left out.
	Namespace string
	Selector  labels.Selector
	// Since and Until are instants. A sequence stands for its commit's time.
	Since, Until Moment
	// Now is the time up to which open cells are billed. If it is zero, the time of the last commit is used.
	Now time.Time
	// Confined, if set, has the only namespaces that the reader may see. Their pods are billed from their own events. It needs Now.
	Confined []string
	// Gapless refuses a source that lacks a commit.
	Gapless bool
}

// A Bill has the pods' rows, the dearest first, and then those of the other uses.
type Bill struct {
	Rows  []Row
	Total Usage
}

// A Row is one payer's part.
type Row struct {
	Payer
	Usage
}

// Cost reads the whole history, since a later commit may decide who pays for an earlier moment.
func Cost(ctx context.Context, source archive.Source, query CostQuery) (Bill, error) {
	m := &meter{CostQuery: query, window: allTime, pods: map[events.Key]*customer{}, cells: map[string]*meteredCell{}, rows: map[Payer]Usage{}}
	m.attempts = map[events.Key]*meteredAttempt{}
	if m.Selector == nil {
		m.Selector = labels.Everything()
	}
	if !m.Since.IsZero() {
		m.window.from = instant(m.Since)
	}
	m.window.to = instant(m.Until)
	if len(m.Confined) > 0 {
		err := m.readConfined(ctx, source)
		return m.bill(), err
	}
	var last events.Commit
	for commit, err := range Commits(ctx, source, client.LogOptions{}) {
		switch {
		case err != nil:
			return Bill{}, err
		case commit.Flaw() != nil:
			return Bill{}, commit.Flaw()
		case m.Gapless && commit.Seq != last.Seq+1:
			return Bill{}, fmt.Errorf("commit %d stands where commit %d should, and a cost takes the whole history, in order",
				commit.Seq, last.Seq+1)
		}
		last = commit.Commit
		m.apply(last)
	}
	if beyond := max(m.Since.Seq, m.Until.Seq); beyond > last.Seq {
		return Bill{}, fmt.Errorf("the history ends with commit %d, before commit %d", last.Seq, beyond)
	}
	m.Now = cmp.Or(m.Now, last.Time)
	m.settleOpen()
	return m.bill(), nil
}

// instant gives a moment in Unix milliseconds. For a sequence it gives never, until the meter reaches that commit.
func instant(m Moment) int64 {
	if m.Time.IsZero() {
		return never
	}
	return m.Time.UnixMilli()
}
