package runc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cellactor/cellactor/internal/agent/podruntime/idmap"
	"github.com/cellactor/cellactor/internal/kube/kubelet"
)

const maxDatabaseBytes = 8 << 20

// ErrUnmapped marks a user or group that does not exist in this user namespace.
var ErrUnmapped = errors.New("without root, other users need subordinate IDs that cover them (see `cellactor doctor`)")

// A User is who a container runs as.
type User = specs.User

// LookUpUser resolves an identity in a container's root.
func LookUpUser(root string, who kubelet.Identity, ids idmap.Map) (User, error) {
	name := who.Name
	passwd, err := readDatabase(root, "/etc/passwd")
	if err != nil {
		return User{}, err
	}
	groups, err := readDatabase(root, "/etc/group")
	if err != nil {
		return User{}, err
	}
	lookUp := func(name string) (*user.ExecUser, error) {
		return user.GetExecUser(name, &user.ExecUser{}, bytes.NewReader(passwd), bytes.NewReader(groups))
	}
	// A group after the colon replaces the primary one, and leaves the others.
	userName, _, _ := strings.Cut(name, ":")
	member, err := lookUp(cmp.Or(userName, "0"))
	found := member
	if err == nil && userName != name {
		found, err = lookUp(name)
	}
	if err != nil {
		return User{}, fmt.Errorf("the user %q: %w", name, err)
	}
	if !ids.HasUID(found.Uid) || !ids.HasGID(found.Gid) {
		return User{}, fmt.Errorf("the user %q is %d:%d: %w", name, found.Uid, found.Gid, ErrUnmapped)
	}

	u := User{UID: uint32(found.Uid), GID: uint32(found.Gid)}
	// With a single ID, the image's groups must not keep its root from running.
	if who.Strict || ids.Single() {
		member.Sgids = nil
	}
	for _, gid := range slices.Concat([]int{found.Gid}, member.Sgids, who.Groups) {
		if !ids.HasGID(gid) {
			return User{}, fmt.Errorf("the user %q is in group %d: %w", name, gid, ErrUnmapped)
		}
		// With a single ID, the kernel forbids setting groups.
		if !ids.Single() && !slices.Contains(u.AdditionalGids, uint32(gid)) {
			u.AdditionalGids = append(u.AdditionalGids, uint32(gid))
		}
	}
	return u, nil
}

// readDatabase reads a file of the image's, which may be a symlink to anywhere,
// a device or a pipe. Nothing runs in root yet, so nothing can change it.
func readDatabase(root, name string) ([]byte, error) {
	path, err := securejoin.SecureJoin(root, name)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	switch {
	case securejoin.IsNotExist(err):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxDatabaseBytes:
		return nil, fmt.Errorf("the image's %s is not a regular file of at most %d MiB", name, maxDatabaseBytes>>20)
	}
	return os.ReadFile(path)
}
