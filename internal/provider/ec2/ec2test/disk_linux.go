package ec2test

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	//go:embed guest/init.sh
	initScript string
	//go:embed guest/shim.sh
	shimScript string
	//go:embed guest/services.sh
	servicesScript string
)

// makeDisk puts the shims in the upper layer, where they hide this machine's
// own programs even from a caller that gives the full path.
func makeDisk(dir string, i Instance) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("disk", dir, "tmpfs", 0, fmt.Sprintf("size=%dg,mode=755", i.Volume.GiB)); err != nil {
		return fmt.Errorf("mount the disk: %w", err)
	}
	programs := map[string]string{"user-data": i.UserData, "upper/usr/lib/ec2test/services": servicesScript}
	for _, shim := range []string{"bin/dnf", "bin/systemctl", "bin/networkctl", "sbin/shutdown", "sbin/poweroff", "sbin/reboot"} {
		programs["upper/usr/"+shim] = shimScript
	}
	var errs []error
	for path, text := range programs {
		errs = append(errs, install(filepath.Join(dir, path), text))
	}
	// The test's PATH may have a runc that the instance's would miss.
	if runc, err := exec.LookPath("runc"); err == nil && runc != "/usr/local/sbin/runc" {
		link := filepath.Join(dir, "upper/usr/local/sbin/runc")
		errs = append(errs, os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(runc, link))
	}
	return errors.Join(errs...)
}

func install(path, text string) error {
	// A child forked now would hold the file open for writing, and so keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755))
}

// removeDisk also takes the disk out of the namespaces of later instances,
// which lose a mount when its directory goes.
func removeDisk(dir string) error {
	return errors.Join(unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir))
}
