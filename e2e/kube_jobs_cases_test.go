//go:build e2e && linux

package e2e

// A jobCase runs under both Job controllers. No case may depend on which of two pods is the faster.
type jobCase struct {
	// spec is YAML, and script is for the pod's shell. There, nth counts the Job's pods that have called it, and hang waits for a stop.
	name, spec, script string
	onFailure          bool
	// act is what a user does meanwhile.
	act func(jobRun)
	// want is the gist of the final status, or "refused" or "gone".
	want string
}

const (
	indexed    = "completionMode: Indexed, "
	reached    = " Complete:CompletionsReached"
	hangsFirst = `[ $(nth) != 1 ] || hang`
	onCode42   = "onExitCodes: {operator: In, values: [42]}"
	onDisrupt  = "onPodConditions: [{type: DisruptionTarget}]"
)

func failurePolicy(rules string) string { return "podFailurePolicy: {rules: [" + rules + "]}" }

var jobCases = []jobCase{
	{name: "defaults", script: "true", want: "+1 -0" + reached},
	{name: "completions", spec: "completions: 3, parallelism: 2", script: "true", want: "+3 -0" + reached},
	{name: "no-completions", spec: "completions: 0", script: "true", want: "+0 -0" + reached},
	{name: "work-queue", spec: "parallelism: 2", script: "meet 2", want: "+2 -0" + reached},
	{name: "work-queue-failure", spec: "parallelism: 2", script: `n=$(nth); meet 2; [ $n = 1 ]`, want: "+1 -1" + reached},
	{name: "always", spec: "template: {spec: {restartPolicy: Always}}", want: "refused"},

	{name: "identity", spec: indexed + "completions: 3, parallelism: 9", want: "+3 -0 0-2" + reached,
		script: `[ "$(hostname) $INDEX_LABEL $INDEX_NOTE $NAME $SHORT_NAME $SHORT_UID" = "identity-$i $i $i identity identity $JOB_UID" ]`},
	{name: "indexed-retry", spec: indexed + "completions: 2", script: `[ $(nth) != 1 ]`, want: "+2 -1 0,1" + reached},

	{name: "no-retry", spec: "backoffLimit: 0", script: "false", want: "+0 -1 Failed:BackoffLimitExceeded"},
	{name: "one-retry", spec: "backoffLimit: 1", script: "false", want: "+0 -2 Failed:BackoffLimitExceeded"},
	{name: "restarts", spec: "backoffLimit: 1", onFailure: true, script: `[ $(nth) != 1 ] && hang`, want: "+0 -1 Failed:BackoffLimitExceeded"},
	{name: "few-restarts", spec: "backoffLimit: 2", onFailure: true, script: `[ $(nth) != 1 ]`, want: "+1 -0" + reached},
	{name: "others-are-stopped", spec: indexed + "completions: 2, parallelism: 2, backoffLimit: 0", script: `[ $i = 1 ] && hang`,
		want: "+0 -2 Failed:BackoffLimitExceeded"},

	{name: "per-index", spec: indexed + "completions: 3, parallelism: 3, backoffLimitPerIndex: 1",
		script: `[ $i = 0 ] || [ $i$FAILURES = 11 ]`, want: "+2 -3 0,1 failed:2 Failed:FailedIndexes"},
	{name: "per-index-recovers", spec: indexed + "completions: 1, backoffLimitPerIndex: 1", script: `[ $FAILURES = 1 ]`,
		want: "+1 -1 0 failed:" + reached},
	{name: "max-failed", spec: indexed + "completions: 9, backoffLimitPerIndex: 0, maxFailedIndexes: 1", script: `[ $i = 1 ]`,
		want: "+1 -2 1 failed:0,2 Failed:MaxFailedIndexesExceeded"},
	{name: "per-index-unindexed", spec: "backoffLimitPerIndex: 1", want: "refused"},

	{name: "fail-job", spec: "backoffLimit: 0, " + failurePolicy("{action: FailJob, "+onCode42+"}"), script: "exit 42",
		want: "+0 -1 Failed:PodFailurePolicy"},
	{name: "fail-index", script: `exit $((i * 42))`, want: "+1 -1 0 failed:1 Failed:FailedIndexes",
		spec: indexed + "completions: 2, backoffLimitPerIndex: 5, " + failurePolicy("{action: FailIndex, "+onCode42+"}")},
	{name: "ignore", spec: "backoffLimit: 0, " + failurePolicy("{action: Ignore, "+onCode42+"}"), script: `[ $(nth) != 1 ] || exit 42`,
		want: "+1 -0" + reached},
	{name: "first-rule-wins", script: "exit 42", want: "+0 -1 Failed:BackoffLimitExceeded",
		spec: "backoffLimit: 0, " + failurePolicy("{action: Count, "+onCode42+"}, {action: FailJob, "+onCode42+"}")},
	{name: "not-in", script: "exit 7", want: "+0 -1 Failed:PodFailurePolicy",
		spec: failurePolicy("{action: FailJob, onExitCodes: {containerName: main, operator: NotIn, values: [1, 2]}}")},
	{name: "free-disruption", spec: "backoffLimit: 0, " + failurePolicy("{action: Ignore, "+onDisrupt+"}"), script: hangsFirst,
		act: jobRun.drainItsNode, want: "+1 -0" + reached},
	{name: "policy-restarting", spec: failurePolicy("{action: FailJob, " + onCode42 + "}"), onFailure: true, want: "refused"},

	{name: "deadline", spec: "completions: 2, parallelism: 2, activeDeadlineSeconds: 3", script: "hang",
		want: "+0 -2 Failed:DeadlineExceeded"},
	{name: "backoff-before-indexes", spec: indexed + "completions: 2, backoffLimit: 0, backoffLimitPerIndex: 0, maxFailedIndexes: 0",
		script: "false", want: "+0 -1 failed:0 Failed:BackoffLimitExceeded"},
	{name: "leader-succeeds", script: `[ $i = 0 ] || hang`, want: "+1 -0 0 Complete:SuccessPolicy",
		spec: indexed + `completions: 2, parallelism: 2, successPolicy: {rules: [{succeededIndexes: "0"}]}`},
	{name: "policy-before-completions", spec: indexed + "completions: 2, successPolicy: {rules: [{succeededCount: 2}]}", script: "true",
		want: "+2 -0 0,1 Complete:SuccessPolicy"},

	{name: "suspend", spec: "backoffLimit: 0", script: hangsFirst, act: jobRun.suspendAndResume, want: "+1 -0 Suspended:JobResumed" + reached},
	{name: "born-suspended", spec: "suspend: true, activeDeadlineSeconds: 3", script: "hang", act: jobRun.resume,
		want: "+0 -1 Suspended:JobResumed Failed:DeadlineExceeded"},
	{name: "parallelism-rises", spec: "completions: 2, parallelism: 0", script: "meet 2", want: "+2 -0" + reached,
		act: func(r jobRun) { r.change("parallelism: 2") }},
	{name: "deleted-is-replaced", script: `trap 'meet 2; exit 0' TERM; ` + hangsFirst + "; meet 2", act: jobRun.deleteItsPod,
		want: "+1 -1" + reached},
	{name: "deleted-is-awaited", spec: "podReplacementPolicy: Failed", script: `trap 'exit 0' TERM; ` + hangsFirst, act: jobRun.deleteItsPod,
		want: "+1 -0" + reached},
	{name: "time-to-live", spec: "ttlSecondsAfterFinished: 1", script: "true", want: "gone"},
}
