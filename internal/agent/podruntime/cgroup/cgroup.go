// Package cgroup finds a place for containers' control groups, of version 1 or 2,
// limits pods' groups, and removes them. runc makes and limits containers' own.
package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A Group is a control group, which need not exist yet. The zero Group stands for
// a machine that gives this user none, and its children are zero too.
type Group struct {
	// Path is the group's name for runc.
	Path string `json:"path,omitempty"`
	// Dirs has the group's directory in each hierarchy.
	Dirs []string `json:"dirs,omitempty"`
	// Unified means version 2.
	Unified bool `json:"unified,omitempty"`
	// Memory, Swap, CPU and Pids say what can be limited.
	Memory bool `json:"memory,omitempty"`
	Swap   bool `json:"swap,omitempty"`
	CPU    bool `json:"cpu,omitempty"`
	Pids   bool `json:"pids,omitempty"`
}

// Child names a group within g.
func (g Group) Child(name string) Group {
	if len(g.Dirs) == 0 {
		return g
	}
	g.Path, g.Dirs = path.Join(g.Path, name), slices.Clone(g.Dirs)
	for i, dir := range g.Dirs {
		g.Dirs[i] = filepath.Join(dir, name)
	}
	return g
}

// OOMKilled reports whether the kernel has killed a process in g for its memory.
func (g Group) OOMKilled() bool {
	file := "memory.oom_control"
	if g.Unified {
		file = "memory.events"
	}
	kills, _ := g.counter(file, "oom_kill ")
	return kills > 0
}

// Kill kills the processes that are now in g and the groups within it.
func (g Group) Kill() {
	for _, pid := range g.Processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone meanwhile
	}
}

// Processes gives the IDs of those that are now in g and the groups within it.
func (g Group) Processes() (pids []int) {
	for _, dir := range g.Dirs {
		// Groups and processes may go meanwhile.
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if filepath.Base(path) == "cgroup.procs" {
				members, _ := os.ReadFile(path)
				for member := range strings.FieldsSeq(string(members)) {
					// A process outside this PID namespace is listed as 0.
					if pid, _ := strconv.Atoi(member); pid > 0 {
						pids = append(pids, pid)
					}
				}
			}
			return nil
		})
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// Remove removes g and the groups within it, which must hold no process.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.Dirs {
		errs = append(errs, removeTree(dir))
	}
	return errors.Join(errs...)
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeTree(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err == nil {
		err = os.Remove(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
