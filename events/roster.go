package events

// RosterKey names the one entity that holds the users.
var RosterKey = Key{Kind: KindRoster, Name: "users"}

// A Role is what a user may do. Each role includes the roles that are listed before it.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
)

// A User is known by a key.
type User struct {
	Name string `json:"name"`
	// Key is a public nkey.
	Key  string `json:"key"`
	Role Role   `json:"role"`
	// Namespaces, if there are any, confine the role to these namespaces.
	Namespaces []string `json:"namespaces,omitempty"`
}

// UserAdded lets a key log in.
type UserAdded struct {
	User
	// Account is the number, from 1, of the NATS account that the user has to themselves.
	Account int `json:"account"`
}

// UserRemoved cuts a user off.
type UserRemoved struct {
	Name string `json:"name"`
}

var rosterEvents = []Event{UserAdded{}, UserRemoved{}}

func (UserAdded) event()   {}
func (UserRemoved) event() {}
