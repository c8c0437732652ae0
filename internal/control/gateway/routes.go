package gateway

import (
	"cmp"
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/session"
	"github.com/cellactor/cellactor/internal/control/readmodel"
)

// A route is the permission that a subject needs, and its handler. The namespace is checked once the body has been read.
type route struct {
	need access.Need
	// One of command and query is set.
	command commandHandler
	query   queryHandler
	// whilePaused lets a command through after a restore, when nothing may be started or ended.
	whilePaused bool
}

type (
	commandHandler = func(*Users, command) (pending, error)
	queryHandler   = func(*Users, command) ([]byte, error)
)

var (
	viewer   = access.Need{Role: events.Viewer}
	operator = access.Need{Role: events.Operator}
	admin    = access.Need{Role: events.Admin}
)

func everywhere(need access.Need) access.Need {
	need.Everywhere = true
	return need
}

// routes has every subject of a command or a query. Each resource gets get, list, apply and
// delete from its description, unless it has a route of its own here.
var routes = withResources(map[string]route{
	commands.CreatePod:  {need: operator, command: (*Users).createPods},
	commands.UpdatePod:  {need: operator, command: (*Users).updatePods},
	commands.DeletePod:  {need: operator, command: decoding((*Users).deletePod)},
	commands.DeletePods: {need: operator, command: decoding((*Users).deletePods)},
	commands.DebugPod:   {need: operator, command: decoding((*Users).debugPod)},
	commands.RenewLease: {need: operator, query: reading((*Users).renewLease)},
	commands.GetPod:     {need: viewer, query: reading((*Users).getPod)},
	commands.PodOutlook: {need: viewer, query: reading((*Users).podOutlook)},
	commands.TopPods:    {need: viewer, query: reading((*Users).topPods)},

	commands.ApplyJob:     {need: operator, command: with(false, (*Users).applyJob)},
	commands.CreateJob:    {need: operator, command: with(true, (*Users).applyJob)},
	commands.RetryJob:     {need: operator, command: decoding((*Users).retryJob)},
	commands.GetJobState:  {need: viewer, query: reading((*Users).jobState)},
	commands.ListTries:    {need: viewer, query: reading((*Users).listTries)},
	commands.ApplyCronJob: {need: operator, command: (*Users).applyCronJob},

	commands.GetPodFiles:  {need: viewer, query: reading((*Users).podFiles)},
	commands.RecordUpload: {need: operator, command: decoding((*Users).recordUpload)},

	commands.RecordImage: {need: everywhere(operator), command: decoding((*Users).recordImage)},
	commands.DeleteImage: {need: everywhere(operator), command: decoding((*Users).deleteImage)},
	commands.ListImages:  {need: viewer, query: reading((*Users).listImages)},

	commands.ApplySecret:     {need: operator, command: with(events.KindSecret, (*Users).applyValues)},
	commands.ApplyConfigMap:  {need: operator, command: with(events.KindConfigMap, (*Users).applyValues)},
	commands.DeleteSecret:    {need: operator, command: with(events.KindSecret, (*Users).deleteValues)},
	commands.DeleteConfigMap: {need: operator, command: with(events.KindConfigMap, (*Users).deleteValues)},

	commands.RegisterNode: {need: everywhere(admin), command: decoding((*Users).registerNode)},
	commands.DeleteNode:   {need: everywhere(admin), command: decoding((*Users).deleteNode), whilePaused: true},
	commands.LabelNode:    {need: everywhere(operator), command: decoding((*Users).labelNode)},
	commands.TaintNode:    {need: everywhere(operator), command: decoding((*Users).taintNode)},
	commands.CordonNode:   {need: everywhere(operator), command: decoding((*Users).cordonNode)},
	commands.UncordonNode: {need: everywhere(operator), command: decoding((*Users).uncordonNode)},
	commands.DrainNode:    {need: everywhere(operator), command: decoding((*Users).drainNode)},
	commands.CreateToken:  {need: everywhere(admin), command: decoding((*Users).createToken)},
	commands.GetNode:      {need: everywhere(viewer), query: reading((*Users).getNode)},
	commands.TopNodes:     {need: everywhere(viewer), query: reading((*Users).topNodes)},

	commands.AddUser:    {need: admin, command: decoding((*Users).addUser)},
	commands.RemoveUser: {need: admin, command: decoding((*Users).removeUser), whilePaused: true},
	commands.WhoAmI:     {need: viewer, query: reading((*Users).whoAmI)},
	commands.ListUsers:  {need: admin, query: reading((*Users).listUsers)},

	commands.Down:          {need: everywhere(admin), command: (*Users).down},
	commands.Resume:        {need: everywhere(admin), command: decoding((*Users).resume), whilePaused: true},
	commands.ReadBackup:    {need: everywhere(admin), command: (*Users).backup, whilePaused: true},
	commands.RecordArchive: {need: everywhere(admin), command: (*Users).archive},
	commands.GetArchive:    {need: viewer, query: reading((*Users).getArchive)},
	commands.ReadArchive:   {need: viewer, query: reading((*Users).readArchive)},
	commands.SearchArchive: {need: viewer, query: reading((*Users).searchArchive)},

	commands.ListRuns:    {need: viewer, query: readingAnywhere((*Users).listRuns)},
	commands.GetCost:     {need: viewer, query: readingAnywhere((*Users).getCost)},
	commands.FindCommits: {need: viewer, query: readingAnywhere((*Users).findCommits)},
	commands.GetCommits:  {need: viewer, query: readingAnywhere((*Users).getCommits)},
})

func withResources(own map[string]route) map[string]route {
	add := func(subject string, r route) {
		if _, hasOwn := own[subject]; !hasOwn {
			own[subject] = r
		}
	}
	for _, k := range readmodel.Resources() {
		get := func(u *Users, c command, query commands.Get) ([]byte, error) { return u.getObject(c, k, query) }
		list := func(u *Users, c command, query commands.List) ([]byte, error) { return u.listObjects(c, k, query) }
		getting, listing := reading(get), reading(list)
		if k.Name == events.KindPriorityClass || k.Name == events.KindNamespace { // These are in no namespace, and concern confined users.
			getting, listing = readingAnywhere(get), readingAnywhere(list)
		}
		add(commands.QuerySubject(k.Name, "get"), route{need: k.Resource.Read, query: getting})
		add(commands.QuerySubject(k.Name, "list"), route{need: k.Resource.Read, query: listing})
		if k.Resource.Apply != nil {
			add(commands.CommandSubject(k.Name, "apply"), route{need: k.Resource.Write, command: with(k, (*Users).applyObject)})
		}
		if k.Resource.Delete != nil {
			add(commands.CommandSubject(k.Name, "delete"), route{need: k.Resource.Write, command: with(k, (*Users).deleteObject)})
		}
	}
	return own
}

// with makes a handler of a method that serves several subjects.
func with[T any](argument T, method func(*Users, command, T) (pending, error)) commandHandler {
	return func(u *Users, c command) (pending, error) { return method(u, c, argument) }
}

// decoding makes a handler that decodes the body of a command.
func decoding[Body any](method func(*Users, command, Body) (pending, error)) commandHandler {
	return func(u *Users, c command) (pending, error) {
		var body Body
		if err := decode(c, &body); err != nil {
			return nil, err
		}
		return method(u, c, body)
	}
}

// readingAnywhere makes a handler that decodes the body of a query.
func readingAnywhere[Q any](method func(*Users, command, Q) ([]byte, error)) queryHandler {
	return func(u *Users, c command) ([]byte, error) {
		var query Q
		if err := decode(c, &query); err != nil {
			return nil, err
		}
		return method(u, c, query)
	}
}

// reading also checks the query's namespace.
func reading[Q any](method func(*Users, command, Q) ([]byte, error)) queryHandler {
	return readingAnywhere(func(u *Users, c command, query Q) ([]byte, error) {
		var err error
		switch q := any(query).(type) {
		case commands.Get:
			err = access.CheckNamespace(c.user, cmp.Or(q.Namespace, commands.DefaultNamespace))
		case commands.List:
			err = access.CheckNamespace(c.user, q.Namespace)
		}
		if err != nil {
			return nil, err
		}
		return method(u, c, query)
	})
}

func authorize(user events.User, subject string) error {
	switch route, known := routes[subject]; {
	case known:
		return access.Check(user, route.need, subject)
	case strings.HasPrefix(subject, session.Prefix):
		return access.Check(user, operator, "a session")
	case strings.HasPrefix(subject, queryPrefix):
		return commands.Refuse(commands.Invalid, "there is no query %q", subject)
	}
	return commands.Refuse(commands.Invalid, "there is no command %q", subject)
}

// mayTouch refuses an entity in a namespace that is not the sender's.
func (c command) mayTouch(key events.Key) error {
	if !key.Kind.Namespaced() {
		return nil
	}
	return access.CheckNamespace(c.user, key.Namespace)
}
