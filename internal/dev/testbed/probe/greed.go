package main

import (
	"fmt"
	"os"
	"syscall"
)

// spareThreads is how many children are killed after a failure, since this program dies if it cannot make a thread.
const spareThreads = 4

// spawn starts count children. Each is traced, so it stops before it makes a thread.
func spawn(count int) error {
	var children []*os.Process
	for range count {
		child, err := os.StartProcess("/bin/probe", nil, &os.ProcAttr{Sys: &syscall.SysProcAttr{Ptrace: true}})
		if err != nil {
			for _, child := range children[:min(len(children), spareThreads)] {
				_ = child.Kill()
				_, _ = child.Wait()
			}
			return err
		}
		children = append(children, child)
	}
	fmt.Println("spawned")
	return nil
}

// flood writes to a file until that fails. A hidden file is unlinked first.
func flood(path string, hidden bool) error {
	file, err := os.Create(path)
	if err == nil && hidden {
		err = os.Remove(path)
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	kept = file
	return err
}

// kept stays open.
var kept *os.File //nolint:unused // The collector would close the file.

// litter makes empty files until that fails.
func litter(dir string) (err error) {
	for i := 0; err == nil; i++ {
		err = os.WriteFile(fmt.Sprint(dir, "/", i), nil, 0o600)
	}
	return err
}
