package gateway

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// A user who is confined to one namespace need not name it.

// homeFor gives that namespace if the subject, such as cell.cmd.pod.create, is about a kind that has namespaces.
func homeFor(user events.User, subject string) string {
	tokens := strings.Split(subject, ".")
	if subject == commands.DeletePods || len(tokens) > 2 && events.Kind(tokens[2]).Namespaced() {
		return access.Home(user)
	}
	return ""
}

// decode reads the body into a struct, whose Namespace defaults to the sender's home unless it asks for AllNamespaces.
func decode[Body any](c command, body *Body) error {
	if err := manifest.Document(c.body, body); err != nil || c.home == "" {
		return err
	}
	fields := reflect.ValueOf(body).Elem()
	if all := fields.FieldByName("AllNamespaces"); all.IsValid() && all.Bool() {
		return nil
	}
	if namespace := fields.FieldByName("Namespace"); namespace.IsValid() {
		namespace.SetString(cmp.Or(namespace.String(), c.home))
	}
	return nil
}

func (u *Users) whoAmI(c command, _ struct{}) ([]byte, error) { return encode(c.user) }
