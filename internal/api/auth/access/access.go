// Package access says what a user may do.
package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// FirstAdmin is the user who holds the data directory's own key. The roster does not list this user.
const FirstAdmin = "admin"

// MaxUsers is the number of NATS accounts, one for each user. A running server cannot add an account.
const MaxUsers = 250

// ErrNoUser refuses a sender who has been removed since they logged in.
var ErrNoUser = commands.Refuse(commands.Forbidden, "the sender is not a user")

// Roles are in order of power.
var Roles = []events.Role{events.Viewer, events.Operator, events.Admin}

// A Need is the permission that a command or a query requires.
type Need struct {
	Role events.Role
	// Everywhere is for what reaches beyond a namespace, and so is not for a confined user.
	Everywhere bool
}

// Check refuses a user who lacks what is needed for a subject.
func Check(user events.User, need Need, subject string) error {
	switch {
	case slices.Index(Roles, user.Role) < slices.Index(Roles, need.Role):
		return commands.Refuse(commands.Forbidden, "%s has the role %s, and %s takes the role %s", user.Name, user.Role, subject, need.Role)
	case need.Everywhere && IsConfined(user):
		return commands.Refuse(commands.Forbidden, "%s, and %s reaches beyond", confinement(user), subject)
	}
	return nil
}

// IsConfined reports whether the user's role holds only in some namespaces.
func IsConfined(user events.User) bool { return len(user.Namespaces) > 0 }

// CheckNamespace refuses a namespace that the user may not use. An empty namespace stands for all.
func CheckNamespace(user events.User, namespace string) error {
	switch {
	case !IsConfined(user) || slices.Contains(user.Namespaces, namespace):
		return nil
	case namespace == "":
		return commands.Refuse(commands.Forbidden, "%s; name one, or leave what covers them all to a user who is not confined", confinement(user))
	}
	return commands.Refuse(commands.Forbidden, "%s, and may not use %q", confinement(user), namespace)
}

// Manages reports whether an admin may add, see and remove a user.
func Manages(admin, user events.User) bool {
	beyond := func(namespace string) bool { return !slices.Contains(admin.Namespaces, namespace) }
	return !IsConfined(admin) || IsConfined(user) && !slices.ContainsFunc(user.Namespaces, beyond)
}

// CheckManages refuses unless Manages.
func CheckManages(admin, user events.User) error {
	if Manages(admin, user) {
		return nil
	}
	return commands.Refuse(commands.Forbidden, "%s, and manages only users who are confined within that", confinement(admin))
}

func confinement(user events.User) string {
	return fmt.Sprintf("%s is confined to the namespaces %s", user.Name, strings.Join(user.Namespaces, ", "))
}

// Home gives the namespace of a user who is confined to exactly one, and else "". It is that user's default.
func Home(user events.User) string {
	if len(user.Namespaces) == 1 {
		return user.Namespaces[0]
	}
	return ""
}
