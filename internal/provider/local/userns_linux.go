package local

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/moby/sys/user"
)

// A userNamespace makes a user root in its cells, and gives the containers'
// other users that user's subordinate IDs, if there are any.
type userNamespace struct {
	uids, gids []user.SubID
}

// findUserNamespace always gives one. The error says why it has only one ID.
func findUserNamespace() (*userNamespace, error) {
	uids, uidErr := subordinateIDs("/etc/subuid")
	gids, gidErr := subordinateIDs("/etc/subgid")
	_, uidToolErr := exec.LookPath("newuidmap")
	_, gidToolErr := exec.LookPath("newgidmap")
	switch {
	case uidErr != nil:
		return &userNamespace{}, uidErr
	case gidErr != nil:
		return &userNamespace{}, gidErr
	case uidToolErr != nil || gidToolErr != nil:
		return &userNamespace{}, errors.New("newuidmap and newgidmap are not installed")
	}
	return &userNamespace{uids, gids}, nil
}

func subordinateIDs(path string) ([]user.SubID, error) {
	number, name := strconv.Itoa(os.Geteuid()), os.Getenv("USER")
	if account, err := user.LookupUid(os.Geteuid()); err == nil {
		name = account.Name
	}
	ranges, err := user.ParseSubIDFileFilter(path, func(r user.SubID) bool {
		return (r.Name == number || r.Name == name) && r.Count > 0
	})
	if err == nil && len(ranges) == 0 {
		err = fmt.Errorf("%s has no range for this user", path)
	}
	return ranges, err
}

// start starts a command in a new user namespace, and maps its IDs.
func (u *userNamespace) start(command *exec.Cmd) error {
	attr := command.SysProcAttr
	attr.Cloneflags |= syscall.CLONE_NEWUSER
	if len(u.uids) == 0 {
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		return command.Start()
	}
	if err := command.Start(); err != nil {
		return err
	}
	pid := command.Process.Pid
	err := errors.Join(mapIDs("newuidmap", pid, os.Geteuid(), u.uids), mapIDs("newgidmap", pid, os.Getegid(), u.gids))
	if err != nil {
		_ = command.Process.Kill()
		_ = command.Wait()
	}
	return err
}

func mapIDs(tool string, pid, own int, subordinate []user.SubID) error {
	args := []string{strconv.Itoa(pid), "0", strconv.Itoa(own), "1"}
	next := int64(1)
	for _, r := range subordinate {
		args = append(args, fmt.Sprint(next), fmt.Sprint(r.SubID), fmt.Sprint(r.Count))
		next += r.Count
	}
	if said, err := exec.Command(tool, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", tool, err, bytes.TrimSpace(said))
	}
	return nil
}
