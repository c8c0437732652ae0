package commands

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The subjects that answer from the controller's index of the log.
const (
	ListRuns    = "cell.query.history.runs"
	GetCost     = "cell.query.history.cost"
	FindCommits = "cell.query.history.find"
	GetCommits  = "cell.query.history.commits"
)

// A Scope is the part of the history that a question is about. Its zero value is all that the sender may see.
type Scope struct {
	Namespace     string `json:"namespace,omitempty"`
	LabelSelector string `json:"labelSelector,omitempty"`
	// Each bound is a time or the sequence of a commit.
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	SinceSeq uint64    `json:"sinceSeq,omitempty"`
	UntilSeq uint64    `json:"untilSeq,omitempty"`
	// Continue comes from the page before.
	Continue string `json:"continue,omitempty"`
}

// A HistoryPage is what every answer from the index has.
type HistoryPage struct {
	// Continue is empty on the last page. An earlier page may be empty.
	Continue string `json:"continue,omitempty"`
	// Incomplete, if set, says what the controller could not read of the history that the question needs.
	Incomplete string `json:"incomplete,omitempty"`
}

// Next gives the Continue of the query for the next page.
func (p HistoryPage) Next() string { return p.Continue }

// Lack gives Incomplete.
func (p HistoryPage) Lack() string { return p.Incomplete }

// An Outcome is how a run has ended, or that it has not.
type Outcome string

// The outcomes.
const (
	OutcomeSucceeded  Outcome = "succeeded"
	OutcomeFailed     Outcome = "failed"
	OutcomeUnfinished Outcome = "unfinished"
)

// A RunQuery asks for the runs that were under way at some time within its scope.
type RunQuery struct {
	Scope
	By      string  `json:"by,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	// Expired keeps only the pods that have expired.
	Expired bool `json:"expired,omitempty"`
}

// A RunPage has runs in the order of their creation.
type RunPage struct {
	Items []Run `json:"items"`
	HistoryPage
}

// A Run is one pod, whether it is listed, deleted, expired or archived.
type Run struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// Seq is the sequence of the commit that created it.
	Seq uint64 `json:"seq"`
	// By is the user who created the pod, or who applied the Job, CronJob or DaemonSet that made it.
	By     string            `json:"by"`
	Origin Origin            `json:"origin,omitzero"`
	Labels map[string]string `json:"labels,omitempty"`
	// Image and Command are those of the first container. A long command is cut short, and ends with an ellipsis.
	Image   string          `json:"image"`
	Command []string        `json:"command,omitempty"`
	Phase   corev1.PodPhase `json:"phase"`
	Reason  string          `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	// ExitCode is that of Container: the first to have failed, or else the last. It is null unless a container has ended the pod.
	ExitCode  *int32 `json:"exitCode"`
	Container string `json:"container,omitempty"`
	Node      string `json:"node,omitempty"`
	Attempts  int    `json:"attempts"`
	// StartedAt is when the pod first had a node.
	CreatedAt  time.Time `json:"createdAt"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Seconds run from StartedAt to FinishedAt, or until now.
	Seconds float64 `json:"seconds"`
	// Gone is empty while the pod is listed.
	Gone string `json:"gone,omitempty"`
	Cost Cost   `json:"cost"`
}

// The ways in which a pod leaves the listings.
const (
	GoneDeleted = "Deleted"
	GoneExpired = "Expired"
)

// An Origin is what made a pod. It is zero for a user's own pod.
type Origin struct {
	Job     string `json:"job,omitempty"`
	JobUID  string `json:"jobUID,omitempty"`
	Index   *int32 `json:"index,omitempty"`
	Try     int32  `json:"try,omitempty"`
	CronJob string `json:"cronJob,omitempty"`

	DaemonSet string `json:"daemonSet,omitempty"`
	// VirtualNode is the node to which Kubernetes has scheduled the pod.
	VirtualNode string `json:"virtualNode,omitempty"`
}

func (o Origin) String() string {
	var parts []string
	for _, part := range [][2]string{{"cronjob", o.CronJob}, {"job", o.Job}, {"daemonset", o.DaemonSet}, {"kubernetes", o.VirtualNode}} {
		if part[1] != "" {
			parts = append(parts, fmt.Sprint(part[0], "/", part[1]))
		}
	}
	return strings.Join(parts, ",")
}

// A Cost is cell time, and its estimated price in US dollars.
type Cost struct {
	Seconds float64 `json:"seconds"`
	// Dollars is null if any of the time has no price.
	Dollars         *float64 `json:"dollars"`
	UnpricedSeconds float64  `json:"unpricedSeconds"`
	PricedDollars   float64  `json:"pricedDollars"`
}

// A CostQuery asks for the cost of the time within its scope. With a namespace or a selector, only pods count.
type CostQuery struct {
	Scope
	// By is pod, namespace, user or label=KEY. The default is pod.
	By string `json:"by,omitempty"`
}

// A CostPage is a part of a bill. The rows of all pages that have the same Payer add up.
type CostPage struct {
	Rows []CostRow `json:"rows"`
	HistoryPage
}

// A CostRow is one payer's part.
type CostRow struct {
	Payer
	Cost
}

// A Payer is what a row of a bill stands for. The other fields are set only if Use is "pod", as the query's By asks.
type Payer struct {
	// Use is pod, idle, never-ready, orphaned or set-aside.
	Use       string `json:"use"`
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	UID       string `json:"uid,omitempty"`
	User      string `json:"user,omitempty"`
	// Label is a label's value, and Unlabelled is for the pods that lack the label.
	Label      string `json:"label,omitempty"`
	Unlabelled bool   `json:"unlabelled,omitempty"`
}

// A CommitQuery asks where in the log to look.
type CommitQuery struct {
	Scope
	// Kind, if set, is a kind that has labels.
	Kind string `json:"kind,omitempty"`
}

// A SequencePage says where the commits of a scope lie.
type SequencePage struct {
	// Sequences has, in no order, the commits of the objects that existed within the scope's bounds and have ever matched its selector.
	// They are given only for a query with a kind or a selector.
	Sequences []uint64 `json:"sequences,omitempty"`
	// Every commit within the scope's bounds comes after After, and none comes between Through and Last, where the log ends.
	After   uint64 `json:"after"`
	Through uint64 `json:"through"`
	Last    uint64 `json:"last"`
	HistoryPage
}

// MaxSequences bounds a Sequences.
const MaxSequences = 1000

// Sequences asks for commits from the stream or the archives.
type Sequences struct {
	// Sequences are in rising order.
	Sequences []uint64 `json:"sequences"`
}

// A CommitPage has the first of the commits that were asked for, as many as fit.
type CommitPage struct {
	// Lines are those of an export, and Count says how many there are.
	Lines []byte `json:"lines"`
	Count int    `json:"count"`
}
