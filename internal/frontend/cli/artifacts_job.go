package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/podspec"
)

// jobResults are the tries whose artifacts stand for a Job's.
type jobResults struct {
	client *client.Client
	state  commands.JobState
	tries  []commands.JobTry
	// lack says why these are not the results of a whole, successful run. It is nil if they are.
	lack error
}

func (o *artifactsOptions) findJob(cmd *cobra.Command, globals *Globals, name string) (r jobResults, err error) {
	if err := o.parse(cmd, []string{name}); err != nil {
		return r, err
	}
	if r.client, err = globals.connectToFollow(cmd); err != nil {
		return r, err
	}
	ctx, target := cmd.Context(), o.named()[0]
	target.UID = o.uid
	if r.state, err = r.client.JobState(ctx, target); err != nil {
		return r, err
	}
	query := o.index.narrow(cmd, r.state)
	if r.tries, err = chosenTries(ctx, r.client, query, false); err != nil {
		return r, err
	}
	if len(r.tries) == 0 {
		return r, noTries(query, r.state, "finished pod")
	}
	// Without indexes, a pod that has succeeded stands for those that failed before it.
	if job, err := r.client.Job(ctx, target); err == nil && !podspec.IsIndexed(job) && slices.ContainsFunc(r.tries, succeeded) {
		r.tries = slices.DeleteFunc(r.tries, func(try commands.JobTry) bool { return !succeeded(try) })
	}
	unsuccessful := slices.DeleteFunc(slices.Clone(r.tries), succeeded)
	switch name := "job/" + r.state.Name; {
	case !slices.ContainsFunc(r.tries, func(try commands.JobTry) bool { return len(try.Artifacts) > 0 }):
		return r, fmt.Errorf("%s has no artifacts; its pods never ran, or named none with --artifact or %s", name, podspec.ArtifactsAnnotation)
	case query.Index == nil && !r.state.Finished:
		r.lack = fmt.Errorf("%s has not finished: %s", name, jobCounts(r.state))
	case query.Index == nil && r.state.Verdict == batchv1.JobFailed:
		r.lack = fmt.Errorf("%s has failed, so some results are missing or come from a failed try: %s", name, jobCounts(r.state))
	case len(unsuccessful) > 0:
		warn(cmd.ErrOrStderr(), "the files of %s, such as %d, come from a try that did not succeed",
			countIndexes(len(unsuccessful)), unsuccessful[0].Index)
	}
	return r, nil
}

func countIndexes(n int) string {
	if n == 1 {
		return "1 index"
	}
	return fmt.Sprint(n, " indexes")
}

func (o *artifactsOptions) listJob(cmd *cobra.Command, globals *Globals, name string) error {
	const rowsAtOnce = 1000
	r, err := o.findJob(cmd, globals, name)
	if err != nil {
		return err
	}
	out, rows := &table{out: cmd.OutOrStdout()}, [][]string{{"INDEX", "CONTAINER", "MODE", "SIZE", "PATH"}}
	var failures []error
	for _, try := range r.tries {
		for _, saved := range try.Artifacts {
			err := r.client.ListTree(cmd.Context(), r.state.Namespace, saved.Tree, func(entry client.FileEntry) (err error) {
				rows = append(rows, append([]string{fmt.Sprint(try.Index)}, entryRow(saved.Container, entry)...))
				if len(rows) == rowsAtOnce {
					err, rows = out.print(rows...), nil
				}
				return err
			})
			if commands.CodeOf(err) == commands.NotFound {
				failures = append(failures, fmt.Errorf("index %d: %s: %w", try.Index, saved.Path, err))
			} else if err != nil {
				return err
			}
		}
	}
	if err := out.print(rows...); err != nil {
		return err
	}
	if r.lack != nil {
		warn(cmd.ErrOrStderr(), "%v", r.lack)
	}
	return report(cmd.ErrOrStderr(), failures)
}

func (o *artifactsOptions) getJob(cmd *cobra.Command, globals *Globals, name, part string) error {
	r, err := o.findJob(cmd, globals, name)
	if err != nil {
		return err
	}
	fetch := indexFetch{cmd: cmd, client: r.client, dir: o.dir, part: func(saved events.ArtifactSaved) (client.DownloadOptions, bool) {
		options := client.DownloadOptions{Namespace: r.state.Namespace}
		if covers(part, saved.Path) {
			return options, true
		}
		options.Path = part
		if !isBelow(part, baseOf(saved.Path)) {
			return options, false
		}
		size, err := measure(cmd.Context(), r.client, options, saved.Tree)
		return options, err != nil || size.Entries > 0 // The download meets the error again, and reports it.
	}}
	fetched, failures := fetch.all(r.tries)
	switch {
	case cmd.Context().Err() != nil:
		return cmd.Context().Err()
	case fetched > 0:
		cmd.PrintErrf("downloaded the files of %s to %s\n", countIndexes(fetched), printable(o.dir))
	case len(failures) == 0 && part != "/":
		failures = append(failures, fmt.Errorf("the artifacts of job/%s have no %q; cellactor artifacts ls lists them", r.state.Name, part))
	}
	if r.lack != nil {
		failures = append(failures, r.lack)
	}
	return report(cmd.ErrOrStderr(), failures)
}

// An indexFetch puts the files of each try in a directory that is named after its index.
type indexFetch struct {
	cmd    *cobra.Command
	client *client.Client
	dir    string
	// part says what is wanted of an artifact, if anything is.
	part func(events.ArtifactSaved) (client.DownloadOptions, bool)
}

// all counts the indexes that had files.
func (f indexFetch) all(tries []commands.JobTry) (fetched int, failures []error) {
	progress := NewProgress(f.cmd.ErrOrStderr())
	defer progress.Clear()
	var outside []string
	var empty []int32
	for i, try := range tries {
		progress.Set("%sdownloading index %d", bar(int64(i), int64(len(tries))), try.Index)
		switch found, err := f.one(try, func(link string) { outside = append(outside, fmt.Sprint(try.Index, "/", link)) }); {
		case f.cmd.Context().Err() != nil:
			return fetched, failures
		case err != nil:
			failures = append(failures, fmt.Errorf("index %d: %w", try.Index, oneLine{err}))
		case found:
			fetched++
		default:
			empty = append(empty, try.Index)
		}
		if len(failures) == maxListedFailures && i+1 < len(tries) {
			return fetched, append(failures, fmt.Errorf("gave up, with %s left", countIndexes(len(tries)-i-1)))
		}
	}
	progress.Clear()
	warnOfOutsideLinks(f.cmd.ErrOrStderr(), outside)
	if len(empty) > 0 {
		warn(f.cmd.ErrOrStderr(), "nothing matched for %s, such as %d", countIndexes(len(empty)), empty[0])
	}
	return fetched, failures
}

// one fetches beside the index's directory and then takes its place, so that the directory never holds the files of two tries.
func (f indexFetch) one(try commands.JobTry, onOutsideLink func(string)) (found bool, _ error) {
	final, fresh := filepath.Join(f.dir, fmt.Sprint(try.Index)), filepath.Join(f.dir, fmt.Sprint(".", try.Index, "-", rand.String(8)))
	defer os.RemoveAll(fresh) // It is gone unless the fetch has failed, which is reported.
	for _, saved := range try.Artifacts {
		if saved.Tree.Entries == 0 {
			continue
		}
		options, wanted := f.part(saved)
		if !wanted {
			continue
		}
		found, options.OnOutsideLink = true, onOutsideLink
		if err := os.MkdirAll(fresh, 0o777); err != nil {
			return false, err
		}
		if err := f.client.Download(f.cmd.Context(), saved.Tree, fresh, options); err != nil {
			return false, fmt.Errorf("download %s: %w", saved.Path, err)
		}
	}
	if err := checkCovered(final, fresh); err != nil || !found {
		return false, err
	}
	if err := os.RemoveAll(final); err != nil {
		return false, err
	}
	return true, os.Rename(fresh, final)
}

// checkCovered refuses to replace a directory that has anything which the new one would not overwrite.
func checkCovered(old, fresh string) error {
	return filepath.WalkDir(old, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == old && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir():
			return err
		}
		if twin, err := os.Lstat(fresh + name[len(old):]); err != nil || twin.IsDir() {
			return fmt.Errorf("%s is not among this try's files, and may be an earlier try's; remove %s, or fetch to another directory", name, old)
		}
		return nil
	})
}
