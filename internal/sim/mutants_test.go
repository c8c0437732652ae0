package sim

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Each mutant breaks one safety rule, in a copy of one file that is laid over the
// tree for one build. The product has no switches for this.
var mutants = []struct{ rule, file, old, broken string }{
	{"a taken slot is not granted", "actors/node/decide.go",
		`case s.Slot.Holder != nil:`, `case false:`},
	{"a node that is not ready grants nothing", "actors/node/decide.go",
		"case !s.ready():\n\t\twhy", "case !s.Exists():\n\t\twhy"},
	{"a node that is ending grants nothing", "actors/node/decide.go",
		"case s.Ending != nil:\n\t\twhy", "case false:\n\t\twhy"},
	{"a claim wins only at the slot's epoch", "actors/node/decide.go",
		`case c.Claim.Epoch != s.Slot.Epoch:`, `case false:`},
	{"a release of a free slot raises its epoch", "actors/node/decide.go",
		`return shell.Record(cleared) //`, `return shell.Decision{} //`},
	{"a release from a future epoch gets no answer", "actors/node/decide.go",
		`case !s.Exists() || claim.Epoch > s.Slot.Epoch:`, "case claim.Epoch > s.Slot.Epoch:\nreturn shell.Decision{}\ncase !s.Exists():"},
	{"only the holder releases a slot", "actors/node/decide.go",
		`case !s.Slot.heldBy(claim):`, `case false:`},
	{"a release is acknowledged only once the slot is cleared", "actors/node/decide.go",
		`Events: events.List{released}, Withhold: true`, `Events: events.List{released}`},
	{"a cell's slot is cleared only once the cell is terminated", "actors/node/decide.go",
		"case s.Terminated:\n\t\treturn shell.Record(released, cleared)", "case true:\n\t\treturn shell.Record(released, cleared)"},
	{"nothing but a release frees a slot", "actors/node/decide.go",
		"case s.Slot.released():\n\t\treturn shell.Record(events.NodeTerminated", "case s.Slot.Holder != nil:\n\t\treturn shell.Record(events.NodeTerminated"},
	{"a lost node owes its holder an eviction", "actors/node/effects.go",
		`case holder == nil || s.Slot.released():`, `case holder == nil || s.Slot.released() || s.Ending != nil:`},
	{"termination repeats until it is confirmed", "actors/node/effects.go",
		`shell.OnSuccess(terminated{s.Machine.ID})`, `func(reactor.Result, error) reactor.Message { return terminated{s.Machine.ID} }`},
	{"a late launch never revives a cell", "actors/node/decide.go",
		"if s.Exists() {\n\t\treturn nil // A late", "if s.Exists() && !s.Terminated {\n\t\treturn nil // A late"},
	{"a pod is bound only on a grant", "actors/pod/effects.go",
		"case err == nil:\n\t\t\t\treturn granted", "case err == nil || code == \"\":\n\t\t\t\treturn granted"},
	{"the start is committed before it is sent", "actors/pod/attempt.go",
		`return events.List{fact, events.StartAuthorized{}}`, `return events.List{fact}`},
	{"a refusal ends in a release too", "actors/pod/trouble.go",
		`return s.move(reasonClaimRefused, c.why)`, `return append(s.move(reasonClaimRefused, c.why), events.Unbound{})`},
	{"a Never pod that may have started gets no other attempt", "actors/pod/trouble.go",
		`corev1.RestartPolicyNever && s.Attempt.authorized`, `corev1.RestartPolicyNever && s.Attempt.started`},
	{"messages match on the whole claim", "actors/pod/decide.go",
		`case s.Attempt.active() && s.Attempt.Claim == claim:`, `case s.Attempt.active() && s.Attempt.Claim.UID == claim.UID:`},
	{"a name stays taken until its claim is released", "actors/pod/decide.go",
		"if !s.Attempt.Holds() {\n\t\tfacts = append(facts, events.PodDeleted{})", "if true {\n\t\tfacts = append(facts, events.PodDeleted{})"},
	{"the agent ignores a dispatch below its floor", "internal/agent/orders.go",
		`case claim.Epoch < slot.Floor:`, `case false:`},
	{"the agent remembers a start", "internal/agent/orders.go",
		"if err != nil || slot.Started {\n\t\tdone(err)\n\t\treturn\n\t}\n\tstarted :=", "if err != nil {\n\t\tdone(err)\n\t\treturn\n\t}\n\tstarted :="},
	{"the agent records a start before starting", "internal/agent/orders.go",
		"if err := a.record(w.Claim.Slot, started); err != nil {\n\t\tdone(err)\n\t\treturn\n\t}",
		"finish := done\ndone = func(err error) { if err == nil { err = a.record(w.Claim.Slot, started) }; finish(err) }"},
	{"the agent remembers a stop that came first", "internal/agent/orders.go",
		`case slot.Stopped:`, `case false:`},
	{"an open launch has no orphans", "actors/launch/launch.go",
		"if s.open {\n\t\t\treturn shell.Decision{}, commands", "if false {\n\t\t\treturn shell.Decision{}, commands"},
	{"a live node's machine is no orphan", "actors/node/decide.go",
		"case s.Terminated:\n\t\treturn shell.Record(ending)", "case s.Ending == nil || s.Terminated:\n\t\treturn shell.Record(ending)"},
	{"final phases are final", "actors/pod/state.go",
		`if !s.Exists() || s.Final != nil || s.Attempt.Holds() {`, `if !s.Exists() || s.Attempt.Holds() {`},
	{"an idle system appends nothing", "actors/pod/effects.go",
		"case a.started:\n\t\treturn r.update(s)",
		"case a.started:\nreturn append(r.update(s), shell.Effect{ID: fmt.Sprint(a.contactRevision), Delay: time.Minute, Then: shell.OnSuccess(protocol.NodeReadiness{Claim: a.Claim, Revision: a.contactRevision + 1, Ready: true})})"},
	{"a node is evicted only after its patience", "actors/healthcheck/watch.go",
		`max(patience, 3*times.Heartbeat)`, `max(patience/2, 3*times.Heartbeat)`},
	{"a node gets time to reconnect", "actors/healthcheck/watch.go",
		`h.listeningSince.Add(protocol.ReconnectAllowance)`, `h.listeningSince`},
	{"nobody is evicted in a mass silence", "actors/healthcheck/watch.go",
		` && !h.paused && `, ` && `},
	{"a service that has run outlives the limits", "actors/pod/trouble.go",
		`|| !s.hasRun {`, `|| true {`},
	{"no more cells than the limit", "actors/dispenser/plan.go",
		`case p.taken.cells >= p.config.MaxCells:`, `case p.taken.cells > p.config.MaxCells:`},
	{"no more cost than the limit", "actors/dispenser/plan.go",
		`case p.taken.cost+p.savedUp+cost > p.budget():`, `case p.taken.cost > p.budget():`},
	{"an interrupted pod is never Succeeded", "actors/pod/attempt.go",
		`over && c.Notice != "" &&`, `false &&`},
	{"the agent records a notice before it stops a pod", "internal/agent/notice.go",
		"if err := a.save(next); err != nil {\n\t\t\treturn err\n\t\t}", "_ = a.save(next)"},
	{"an interrupted job runs again only as often as it asked", "actors/pod/trouble.go",
		`s.interruptions >= retries`, `s.interruptions > retries`},
	{"a machine is fitted out before its pod starts", "actors/pod/state.go",
		`slices.Concat(fittings, r.Preparation, []string{dispatch.Start})`, `slices.Concat(r.Preparation, []string{dispatch.Start}, fittings)`},
	{"routes go with their machine", "actors/node/effects.go",
		`Routes: s.Slot.routes}`, `}`},
	{"an update reaches the cell", "actors/pod/effects.go",
		`if s.Revision == 0 {`, `if true {`},
	{"values that may be erased never become current", "actors/values/values.go",
		`next.Sealed == 0 || next.Sealed < s.floor`, `next.Sealed == 0`},
	{"a conflict is checked for our own commit", "internal/shell/shell.go",
		`if bytes.Equal(records[0].Data, data) {`, `if true || bytes.Equal(records[0].Data, data) {`},
}

// make mutants takes minutes, so this is what notices a rule being rewritten.
func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		source, err := os.ReadFile(filepath.Join("../..", m.file))
		if n := strings.Count(string(source), m.old); err != nil || n != 1 {
			t.Errorf("%s has the text of the rule %q %d times (%v); bring the mutant up to date", m.file, m.rule, n, err)
		}
	}
}
