package controller_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/uplink"
	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/dev/testbed"
)

// Who may do something, in the tables below: a letter for each of the users.
const (
	anyUser   = "VOAvoa"
	unbounded = "VOA"
	operators = "OAoa"
	admins    = "Aa"
)

// users has a viewer, an operator and an admin by their capitals, and those confined to "own" in lower case.
func (r *rig) users() map[rune]*rig {
	users := map[rune]*rig{}
	for i, role := range access.Roles {
		users[rune("VOA"[i])] = r.as("wide-"+string(role), role)
		users[rune("voa"[i])] = r.as("confined-"+string(role), role, "own", "second")
	}
	return users
}

// cell joins as the agent of a host, whose key has the rights of a cell's.
func (r *rig) cell(name string) *nats.Conn {
	invited, err := r.client.CreateToken(r.Context(), commands.Token{})
	testbed.Must(r, err)
	joinToken, err := keys.ParseJoinToken(invited.Token)
	testbed.Must(r, err)
	seedFile, _ := r.newKey()
	remote := uplink.Remote{URL: joinToken.URL, CA: keys.CertificatePEM(joinToken.CA), ServerName: keys.ControllerName}
	answer, err := uplink.Enrol(r.Context(), seedFile, remote, agentrpc.JoinRequest{Node: name, SignedID: joinToken.SignedID})
	if err != nil || answer.Error != nil {
		r.Fatal(err, answer.Error)
	}
	conn, err := r.dial(seedFile, nats.Token(agentrpc.HostLogin+name), nats.CustomInboxPrefix(agentrpc.Inbox(name)))
	testbed.Must(r, err)
	return conn
}

// violates reports whether the server answered the last action with a violation.
func (r *rig) violates(conn *nats.Conn, subject string) bool {
	testbed.Must(r, conn.Flush())
	err := conn.LastError()
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), `"`+subject+`"`)
}

func inNamespace(kind, namespace string) string {
	if kind == "Pod" {
		return manifest("name: web, namespace: "+namespace, "Never", "serve")
	}
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: web, namespace: %s}}", kind, namespace)
}

type request struct{ subject, body, allowed string }

// requests has every subject that the controller answers. A confined user is allowed only in "own".
func requests() (all []request) {
	for _, namespace := range []string{"own", "other"} {
		add := func(allowed, body string, subjects ...string) {
			if namespace != "own" {
				allowed = strings.Trim(allowed, "voa")
			}
			for _, subject := range subjects {
				all = append(all, request{subject, body, allowed})
			}
		}
		target := fmt.Sprintf("{name: web, namespace: %s}", namespace)
		add(anyUser, target, commands.GetPod, commands.PodOutlook, commands.GetSecret, commands.GetConfigMap, commands.GetDaemonSet)
		add(anyUser, "namespace: "+namespace, commands.ListPods, commands.TopPods, commands.ListSecrets,
			commands.ListConfigMaps, commands.ListDaemonSets)
		add(anyUser, "{file: none, namespace: "+namespace+"}", commands.SearchArchive)
		add(anyUser, "namespace: "+namespace, commands.ListRuns, commands.GetCost, commands.FindCommits)
		add(operators, inNamespace("Pod", namespace), commands.CreatePod, commands.UpdatePod)
		add(operators, inNamespace("Pod", "second")+"---\n"+inNamespace("Pod", namespace), commands.CreatePod)
		add(operators, inNamespace("Secret", namespace), commands.ApplySecret)
		add(operators, inNamespace("ConfigMap", namespace), commands.ApplyConfigMap)
		add(operators, "{all: true, namespace: "+namespace+"}", commands.DeletePods)
		add(operators, "pods: [{name: web, namespace: second}, "+target+"]", commands.DeletePods)
		add(operators, target, commands.DeletePod, commands.DeleteSecret, commands.DeleteConfigMap)
		add(operators, "{}", session.Subject(namespace, "web", session.VerbOpen), session.Subject(namespace, "none", session.VerbIO))
		add(operators, target, commands.DebugPod, commands.RenewLease)
		add(operators, fmt.Sprintf("{name: web, namespace: %s, tree: {scope: uploads, digest: 'sha256:%064d'}}", namespace, 0),
			commands.RecordUpload)
		add(anyUser, target, commands.GetPodFiles)
		add(anyUser, "namespace: "+namespace, commands.ListUploads, commands.QuerySubject(events.KindCache, "list"))
		add(operators, target, commands.CommandSubject(events.KindUpload, "delete"), commands.CommandSubject(events.KindCache, "delete"))
		add(anyUser, target, commands.GetJob, commands.GetJobState, commands.ListTries, commands.GetCronJob)
		add(anyUser, "namespace: "+namespace, commands.ListJobs, commands.ListCronJobs)
		add(operators, target, commands.RetryJob, commands.DeleteJob, commands.DeleteCronJob)
		const jobSpec = "{suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}"
		batch := "{apiVersion: batch/v1, metadata: {name: batch, namespace: " + namespace + "}, "
		add(operators, batch+"kind: Job, spec: "+jobSpec+"}", commands.ApplyJob, commands.CreateJob)
		add(operators, batch+"kind: CronJob, spec: {schedule: '@yearly', jobTemplate: {spec: "+jobSpec+"}}}", commands.ApplyCronJob)
		add(anyUser, target, commands.GetResourceQuota)
		add(anyUser, "namespace: "+namespace, commands.ListResourceQuotas)
		add("A", target, commands.ApplyResourceQuota, commands.DeleteResourceQuota)
		add("OA", target, commands.ApplyDaemonSet, commands.DeleteDaemonSet)
		add(admins, fmt.Sprintf("{name: new, role: admin, namespaces: [%s], key: UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4}",
			namespace), commands.AddUser)
	}
	add := func(allowed, body string, subjects ...string) {
		for _, subject := range subjects {
			all = append(all, request{subject, body, allowed})
		}
	}
	add(unbounded, "{}", commands.ListPods, commands.TopPods, commands.ListSecrets, commands.ListConfigMaps,
		commands.ListDaemonSets, commands.ListNodes, commands.TopNodes)
	add(anyUser, "file: none", commands.GetArchive)
	add(anyUser, "{}", commands.ListRuns, commands.GetCost)
	add(unbounded, "{}", commands.FindCommits)
	add(unbounded, "sequences: [1]", commands.GetCommits)
	add(anyUser, "{}", commands.ListImages, commands.ListPriorityClasses, commands.WhoAmI)
	add(anyUser, "name: high", commands.GetPriorityClass)
	add("A", "name: high", commands.ApplyPriorityClass, commands.DeletePriorityClass)
	add(anyUser, "{}", commands.ListNamespaces)
	add(anyUser, "name: own", commands.GetNamespace)
	add(unbounded, "name: other", commands.GetNamespace)
	add("A", "name: own", commands.ApplyNamespace, commands.DeleteNamespace)
	add("OA", "name: app", commands.RecordImage, commands.DeleteImage)
	add(unbounded, "file: none", commands.ReadArchive, commands.SearchArchive)
	add(unbounded, "name: web", commands.GetPod, commands.GetSecret, commands.GetNode)
	add(unbounded, "namespace: own", commands.ListNodes, commands.TopNodes)
	add("OA", "name: web", commands.DeletePod, commands.LabelNode, commands.TaintNode,
		commands.CordonNode, commands.UncordonNode, commands.DrainNode)
	add("OA", "{all: true, allNamespaces: true}", commands.DeletePods)
	add("A", "name: web", commands.RegisterNode, commands.DeleteNode)
	add("A", "{}", commands.CreateToken, commands.Down, commands.RecordArchive, commands.ReadBackup, commands.Resume)
	add("A", "{name: new, role: viewer, key: UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4}", commands.AddUser)
	add("A", "name: wide-viewer", commands.RemoveUser)
	add(admins, "name: confined-viewer", commands.RemoveUser)
	add(admins, "{}", commands.ListUsers)
	return all
}

func TestTheTableHasEverySubject(t *testing.T) {
	files, _ := filepath.Glob("../../../commands/*.go")
	found := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		testbed.Must(t, err)
		for _, match := range regexp.MustCompile(`= "(cell\.(?:cmd|query)\.\w+\.\w+)"`).FindAllSubmatch(source, -1) {
			found++
			if !slices.ContainsFunc(requests(), func(r request) bool { return r.subject == string(match[1]) }) {
				t.Errorf("no role is tried against %s", match[1])
			}
		}
	}
	if found == 0 {
		t.Error("no subject was found")
	}
}

func TestEveryRoleAgainstEverySubject(t *testing.T) {
	onBoth(t, func(r *rig) {
		users, cell := r.users(), r.cell("box")
		own, other := r.accept(commands.CreatePod, manifest("name: job, namespace: own", "Never", "echo, hello")), r.accept(commands.CreatePod,
			manifest("name: job, namespace: other", "Never", "echo, hello"))
		r.await(own, commands.StageFinished)
		r.await(other, commands.StageFinished)

		for _, c := range requests() {
			for letter, user := range users {
				// A dry run changes nothing, and is held to the same rules.
				answer := user.request(c.subject, c.body, commands.HeaderDryRun, "true")
				if forbidden := answer.Header.Get(commands.HeaderErrorCode) == string(commands.Forbidden); forbidden == strings.ContainsRune(c.allowed,
					letter) {
					r.Errorf("%c on %s %s: got %.200s", letter, c.subject, c.body, answer.Data)
				}
			}
			testbed.Must(r, cell.Publish(c.subject, []byte(c.body)))
			if !r.violates(cell, c.subject) {
				r.Errorf("a cell may publish to %s", c.subject)
			}
		}
		r.tryReading(users, cell, own.Seq, other.Seq)
		r.trySubscribing(users, cell)
		r.tryPublishing(users, cell)
	})
}

func (r *rig) tryReading(users map[rune]*rig, cell *nats.Conn, ownSeq, otherSeq uint64) {
	consume := func(stream, config, allowed string) request {
		return request{
			"CONSUMER.CREATE." + stream + ".NAME", fmt.Sprintf(`{"stream_name":%q,"config":{"name":"NAME",%s}}`, stream, config), allowed,
		}
	}
	filter := func(stream, subject, allowed string) request {
		return consume(stream, `"filter_subject":"`+subject+`"`, allowed)
	}
	for i, c := range []request{
		{"INFO", "", anyUser}, {"STREAM.NAMES", "", anyUser}, {"STREAM.LIST", "", anyUser}, {"STREAM.INFO.CELL_LOG", "", anyUser},
		{"STREAM.INFO.CELL_LOG", `{"subjects_filter":"cell.log.*.own.*"}`, anyUser},
		{"STREAM.INFO.CELL_LOG", `{"subjects_filter":">"}`, unbounded},
		{"STREAM.INFO.CELL_VALUES", "", ""}, {"STREAM.MSG.GET.CELL_VALUES", `{"seq":1}`, ""}, {"STREAM.MSG.GET.CELL_LEASE", `{"seq":1}`, ""},
		{"STREAM.MSG.GET.CELL_LOG", fmt.Sprintf(`{"seq":%d}`, ownSeq), anyUser},
		{"STREAM.MSG.GET.CELL_LOG", fmt.Sprintf(`{"seq":%d}`, otherSeq), unbounded},
		{"STREAM.MSG.GET.CELL_OUTPUT", `{"last_by_subj":"cell.output.own.>"}`, anyUser},
		{"STREAM.MSG.GET.CELL_OUTPUT", `{"last_by_subj":"cell.output.other.>"}`, unbounded},
		filter("CELL_LOG", "cell.log.pod.own.*", anyUser), filter("CELL_LOG", "cell.log.*.own.>", anyUser),
		filter("CELL_OUTPUT", "cell.output.own.>", anyUser),
		filter("CELL_LOG", "cell.log.pod.other.*", unbounded), filter("CELL_LOG", "cell.log.pod.*.job", unbounded),
		filter("CELL_LOG", "cell.log.node.own", unbounded),
		filter("CELL_LOG", "cell.log.>", unbounded), filter("CELL_LOG", "", unbounded), filter("CELL_LOG", "cell.log.roster.users", unbounded),
		filter("CELL_OUTPUT", "cell.output.*.own.>", unbounded), filter("CELL_OUTPUT", "cell.output._node.>", unbounded),
		filter("CELL_VALUES", "cell.values.secret.own.*", ""),
		consume("CELL_LOG", `"filter_subjects":["cell.log.pod.own.*","cell.log.pod.other.*"]`, unbounded),
		consume("CELL_LOG", `"filter_subject":"cell.log.pod.own.*","FILTER_SUBJECT":"cell.log.>"`, unbounded),
		consume("CELL_LOG", `"filter_subject":"cell.log.pod.own.*","deliver_subject":"cell.log.pod.own.x"`, ""),
	} {
		for letter, user := range users {
			name := strings.NewReplacer("NAME", fmt.Sprint("c", i, "-", letter), "NAMES", "NAMES")
			if !strings.HasPrefix(c.subject, "CONSUMER") {
				name = strings.NewReplacer()
			}
			answer := user.request("$JS.API."+name.Replace(c.subject), name.Replace(c.body))
			if refused := decode[server.ApiResponse](r, answer).Error != nil; refused == strings.ContainsRune(c.allowed, letter) {
				r.Errorf("%c on %s %s: got %.200s", letter, c.subject, c.body, answer.Data)
			}
		}
		testbed.Must(r, cell.Publish("$JS.API."+c.subject, nil))
		if !r.violates(cell, "$JS.API."+c.subject) {
			r.Errorf("a cell may publish to %s", c.subject)
		}
	}
	for _, call := range []string{
		"STREAM.PURGE.CELL_LOG", "STREAM.DELETE.CELL_LOG", "STREAM.UPDATE.CELL_LOG", "CONSUMER.NAMES.CELL_LOG", "STREAM.SNAPSHOT.CELL_VALUES",
	} {
		if answer := users['A'].request("cell.replay."+call, "{}"); !bytes.Contains(answer.Data, []byte(`"code":403`)) {
			r.Errorf("the guard answers %s with %s", call, answer.Data)
		}
	}
}

func (r *rig) trySubscribing(users map[rune]*rig, cell *nats.Conn) {
	for subject, allowed := range map[string]string{
		"cell.state.job.own.*": anyUser, "cell.state.job.other.*": unbounded,
		"cell.state.pod.own.*": anyUser, "cell.events.*.own.>": anyUser, "cell.events.secret.second.db": anyUser,
		"cell.state.pod.other.*": unbounded, "cell.state.pod.>": unbounded, "cell.state.node.own": unbounded, "cell.state.*.*.web": unbounded,
		"cell.events.>": unbounded, "cell.refused.>": unbounded, ">": unbounded,
	} {
		for letter, user := range users {
			testbed.Must(r, user.subscribe(subject).Unsubscribe())
			if r.violates(user.conn, subject) == strings.ContainsRune(allowed, letter) {
				r.Errorf("%c subscribing to %s: %v", letter, subject, user.conn.LastError())
			}
		}
		if _, err := cell.SubscribeSync(subject); err != nil || !r.violates(cell, subject) {
			r.Errorf("a cell may subscribe to %s: %v", subject, err)
		}
	}
}

// forgeable are the subjects that only the controller, or JetStream for it, may reach.
var forgeable = []string{
	"cell.log.pod.own.forged", "cell.state.pod.own.forged", "cell.events.pod.own.forged",
	"cell.refused.pod.forged", "cell.output.own.forged.u.c.1-0",
	"cell.values.secret.own.forged", "cell.lease", "cell.agent.other.to.start",
	"cell.agent.other.from.report", "_INBOX.forged", "$SYS.REQ.USER.AUTH",
	"$JS.API.STREAM.PURGE.CELL_LOG", "$JS.API.STREAM.DELETE.CELL_LOG", "$JS.API.STREAM.MSG.DELETE.CELL_LOG",
}

func (r *rig) tryPublishing(users map[rune]*rig, cell *nats.Conn) {
	conns := map[string]*nats.Conn{"the first admin": r.conn, "a cell": cell}
	for letter, user := range users {
		conns[string(letter)] = user.conn
	}
	for who, conn := range conns {
		for _, subject := range forgeable {
			testbed.Must(r, conn.Publish(subject, []byte("{}")))
			if !r.violates(conn, subject) {
				r.Errorf("%s may publish to %s", who, subject)
			}
		}
	}
}

// heardUntilNow gives the subjects of what a subscription has heard, before a commit that is made now.
func (r *rig) heardUntilNow(subscription *nats.Subscription) (subjects []string) {
	last := r.accept(commands.ApplyConfigMap, inNamespace("ConfigMap", "last-"+strings.ToLower(rand.Text())))
	for {
		msg, err := subscription.NextMsg(testbed.Timeout)
		testbed.Must(r, err)
		if strings.Contains(msg.Subject, last.Namespace) {
			return subjects
		}
		subjects = append(subjects, msg.Subject)
	}
}

func TestAReplySubjectReachesNobodyElse(t *testing.T) {
	onBoth(t, func(r *rig) {
		users, cell, listener := r.users(), r.cell("box"), r.as("listener", events.Admin)
		created := r.accept(commands.CreatePod, manifest("name: job, namespace: own", "Never", "echo, hello"))
		r.await(created, commands.StageFinished)
		testbed.Eventually(r, "the cell has gone", func() bool { return len(r.nodes()) == 1 })
		before, everything := r.commits(), listener.subscribe(">")
		toCell, err := cell.SubscribeSync(agentrpc.Subject("box", agentrpc.ToAgent, "*"))
		testbed.Must(r, err)

		// The answers to these would do as the bodies of commands, or come from the streams.
		targets := append(slices.Clone(forgeable), commands.DeletePod, commands.CreatePod, commands.Down,
			agentrpc.Subject("box", agentrpc.ToAgent, "scrub"), "cell.replay.STREAM.PURGE.CELL_LOG")
		for _, user := range []*rig{users['v'], users['V']} {
			for i, target := range targets {
				consumer := fmt.Sprint("CELL_LOG.", filepath.Base(filepath.Dir(user.seedFile)), "-", i)
				user.request("$JS.API.CONSUMER.CREATE."+consumer, `{"stream_name":"CELL_LOG","config":{"filter_subject":"cell.log.pod.own.*"}}`)
				for subject, body := range map[string]string{
					commands.GetPod: "{name: job, namespace: own}", commands.DeletePod: "{}",
					"$JS.API.STREAM.INFO.CELL_LOG": "", "$JS.API.CONSUMER.MSG.NEXT." + consumer: "1",
				} {
					testbed.Must(r, user.conn.PublishRequest(subject, target, []byte(body)))
					testbed.Must(r, user.conn.PublishMsg(&nats.Msg{Subject: subject, Header: nats.Header{server.MsgTraceDest: {target}}}))
				}
				user.request(commands.GetPod, "{name: job, namespace: own}")
			}
		}
		beat := agentrpc.Subject("box", agentrpc.FromAgent, "heartbeat")
		for _, target := range targets {
			testbed.Must(r, cell.PublishRequest(beat, target, []byte("{}")))
			testbed.Must(r, cell.PublishMsg(&nats.Msg{Subject: beat, Header: nats.Header{server.MsgTraceDest: {target}}}))
		}
		_, err = cell.Request(beat, []byte("{}"), testbed.Timeout)
		testbed.Must(r, err)
		r.accept(commands.ApplySecret, inNamespace("Secret", "own"), commands.HeaderDryRun, "true")

		for _, subject := range r.heardUntilNow(everything) {
			// That is where the controller itself says that it has refused a command without a reply subject, or denied one.
			isOwn := strings.HasPrefix(subject, "cell.refused.") || strings.HasPrefix(subject, "cell.events.denial.")
			if !isOwn || strings.Contains(subject, "forged") {
				r.Errorf("another user has heard %s", subject)
			}
		}
		if waiting, _, _ := toCell.Pending(); waiting > 0 {
			r.Error("a cell has been sent an order")
		}
		isUnasked := func(c events.Commit) bool {
			return c.Kind != events.KindConfigMap && (c.Kind != events.KindDenial || c.Cause != "request:"+commands.DeletePod)
		}
		if after := r.commits(); len(after) < len(before) || slices.ContainsFunc(after[len(before):], isUnasked) {
			r.Errorf("the log has changed from %d commits to %v", len(before), after)
		}
	})
}

func TestRemovingAUserOrANodeCutsItsConnection(t *testing.T) {
	onBoth(t, func(r *rig) {
		leaver, stayer, cell := r.as("leaver", events.Operator), r.as("stayer", events.Operator), r.cell("box")
		created := leaver.accept(commands.CreatePod, job("job"))
		if r.options.NATS != "" { // The next controller has not admitted them.
			r.restart()
		}
		r.accept(commands.RemoveUser, "name: leaver")
		r.accept(commands.DeleteNode, "name: box")
		testbed.Eventually(r, "both are cut off", func() bool { return leaver.conn.IsClosed() && cell.IsClosed() })
		if _, err := r.dial(leaver.seedFile); !errors.Is(err, nats.ErrAuthorization) {
			r.Errorf("the next login gives %v", err)
		}
		stayer.accept(commands.DeletePod, "name: job")
		if by := r.commits()[created.Seq-1].By; by != "leaver" {
			r.Errorf("the pod was created by %q", by)
		}
	})
}

func TestBadUsersAreRefused(t *testing.T) {
	r := start(t)
	_, key := r.newKey()
	_, other := r.newKey()
	r.accept(commands.AddUser, "{name: ci, role: viewer, key: "+key+"}")
	for body, field := range map[string]string{
		"{name: admin, role: viewer, key: KEY}": "name", "{name: dispenser, role: viewer, key: KEY}": "name",
		"{name: 'a b', role: viewer, key: KEY}": "name",
		"{name: b, role: root, key: KEY}":       "role", "{name: b, key: KEY}": "role", "{name: b, role: viewer, key: SUAseed}": "key",
		"{name: b, role: viewer, key: KEY, namespaces: []}": "namespaces", "{name: b, role: viewer, key: KEY, namespaces: ['*']}": "namespaces",
		"{name: b, role: viewer, key: KEY, namespace: own}": "namespace",
	} {
		if refusal := r.refuse(commands.Invalid, commands.AddUser, strings.Replace(body, "KEY", other, 1)); refusal.Field != field ||
			strings.Contains(refusal.Message, "SUAseed") {
			t.Errorf("%s: got %+v", body, refusal)
		}
	}
	r.refuse(commands.AlreadyExists, commands.AddUser, "{name: ci, role: viewer, key: "+other+"}")
	r.refuse(commands.AlreadyExists, commands.AddUser, "{name: b, role: viewer, key: "+key+"}")
	r.refuse(commands.Invalid, commands.RemoveUser, "name: admin")
	r.refuse(commands.NotFound, commands.RemoveUser, "name: b")
}
