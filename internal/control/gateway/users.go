package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nats-io/nkeys"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

const maxUserNamespaces = 100

// reservedNames are the senders, or prefixes of senders, that commits name when no user asked. So are the kinds of manifests.
var reservedNames = []string{
	access.FirstAdmin, "controller", "restore", string(protocol.KindAgent), protocol.Dispenser.String(), protocol.Healthcheck.String(),
	protocol.Inventory.String(), protocol.Registrar.String(), protocol.Daemons.String(), protocol.Restorer.String(), protocol.Deleter.String(),
	string(events.KindNode), string(events.KindLaunch),
}

func (u *Users) addUser(c command, user events.User) (pending, error) {
	slices.Sort(user.Namespaces)
	user.Namespaces = slices.Compact(user.Namespaces)
	if err := cmp.Or(checkUser(user), access.CheckManages(c.user, user)); err != nil {
		return nil, err
	}
	if user.Key == u.AdminKey {
		return nil, commands.Refuse(commands.AlreadyExists, "another user has that key")
	}
	return named(user.Name, u.ask(c, protocol.AddUser{User: user})), nil
}

func checkUser(user events.User) error {
	switch {
	case slices.Contains(reservedNames, user.Name),
		slices.ContainsFunc(events.ManifestKinds(), func(kind string) bool { return strings.ToLower(kind) == user.Name }):
		return commands.RefuseField("name", "%q is reserved", user.Name)
	case !nkeys.IsValidPublicUserKey(user.Key): // It is not quoted, since it may be a seed.
		return commands.RefuseField("key", "must be a user's public nkey, which begins with U")
	case !slices.Contains(access.Roles, user.Role):
		return commands.RefuseField("role", "%.80q is not one of %v", user.Role, access.Roles)
	case len(user.Namespaces) > maxUserNamespaces:
		return commands.RefuseField("namespaces", "there are %d, and the limit is %d", len(user.Namespaces), maxUserNamespaces)
	// A list that came out empty by mistake must not give all of them.
	case user.Namespaces != nil && len(user.Namespaces) == 0:
		return commands.RefuseField("namespaces", "is empty; leave it out for all of them")
	}
	for _, namespace := range user.Namespaces {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return commands.RefuseField("namespaces", "%.80q: %s", namespace, problems[0])
		}
	}
	return checkName(user.Name)
}

func (u *Users) removeUser(c command, target commands.UserName) (pending, error) {
	if target.Name == access.FirstAdmin {
		return nil, commands.RefuseField("name",
			"%s is whoever has the data directory's key, and cannot be removed; replace that key instead", target.Name)
	}
	if target.Name == c.user.Name {
		return nil, commands.RefuseField("name", "is the sender's own, who would never hear the answer; have another admin do it")
	}
	if err := checkName(target.Name); err != nil {
		return nil, err
	}
	return named(target.Name, u.ask(c, protocol.RemoveUser{Name: target.Name, By: c.user})), nil
}

func named(name string, wait pending) pending {
	return func() commands.Reply {
		reply := wait()
		reply.Name = name
		return reply
	}
}

func (u *Users) listUsers(c command, _ struct{}) ([]byte, error) {
	all := []events.User{{Name: access.FirstAdmin, Key: u.AdminKey, Role: events.Admin}}
	for _, user := range u.Roster().Users {
		all = append(all, user.User)
	}
	slices.SortFunc(all, func(a, b events.User) int { return cmp.Compare(a.Name, b.Name) })
	return encode(commands.UserList{Items: slices.DeleteFunc(all, func(user events.User) bool { return !access.Manages(c.user, user) })})
}
