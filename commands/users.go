package commands

import "github.com/cellactor/cellactor/events"

// The subjects for users.
const (
	// AddUser takes an events.User, and RemoveUser a UserName.
	AddUser    = "cell.cmd.user.add"
	RemoveUser = "cell.cmd.user.remove"
	// ListUsers takes nothing, and gives a UserList. A confined admin sees only the users within their namespaces.
	ListUsers = "cell.query.user.list"
)

// A UserName names the user that a command is about.
type UserName struct {
	Name string `json:"name"`
}

// A UserList is in order of name.
type UserList struct {
	Items []events.User `json:"items"`
}
