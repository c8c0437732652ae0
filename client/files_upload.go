package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/files"
	"github.com/cellactor/cellactor/internal/system/filetree"
)

// UploadOptions may be left zero.
type UploadOptions struct {
	Namespace string
	// Name is empty for an automatic upload, which is named by its digest and is among the first to be dropped.
	Name string
	// GitIgnore also leaves out what .gitignore files name. IgnoreFile always applies.
	GitIgnore bool
	// OnProgress is called by one goroutine at a time.
	OnProgress func(Progress)
}

// Progress counts the bytes of a transfer. Moved and Known include the tree's index, so they may pass Total.
type Progress struct {
	// Known is what the store had already.
	Moved, Known, Total int64
}

// Uploaded describes an upload that is in the log.
type Uploaded struct {
	Name    string
	Tree    events.Tree
	Created bool
	Progress
	// File is the name of the tree's only entry if a file was uploaded, and empty for a directory.
	File string
	// LeftOut has the paths of sockets, devices and named pipes.
	LeftOut []string
}

// Upload stores a local file or directory, and sends only what the store lacks. Links below a directory stay links.
func (c *Client) Upload(ctx context.Context, local string, options UploadOptions) (Uploaded, error) {
	if problems := validation.IsDNS1123Subdomain(options.Name); options.Name != "" && len(problems) > 0 {
		return Uploaded{}, commands.RefuseField("name", "%s", problems[0])
	}
	if strings.HasPrefix(options.Name, commands.AutomaticPrefix) {
		return Uploaded{}, commands.RefuseField("name", "only automatic uploads start with %q", commands.AutomaticPrefix)
	}
	if problems := validation.IsDNS1123Label(cmp.Or(options.Namespace, commands.DefaultNamespace)); len(problems) > 0 {
		return Uploaded{}, commands.RefuseField("namespace", "%s", problems[0])
	}
	var result Uploaded
	source, err := localSource(local, options.GitIgnore, &result)
	if err != nil {
		return Uploaded{}, err
	}
	remote, err := c.filesOf(ctx, options.Namespace, files.Uploads)
	if err != nil {
		return Uploaded{}, err
	}
	limits, err := remote.Call(ctx, files.Request{Op: files.Offer, Scope: files.Uploads})
	if err != nil {
		return Uploaded{}, err
	}
	// Measuring first keeps an upload that cannot fit from having others' files dropped.
	err = source(func(entry FileEntry, _ io.Reader) error {
		result.Total += entry.Size
		return ctx.Err()
	})
	if err != nil {
		return Uploaded{}, fmt.Errorf("read %s: %w", local, err)
	}
	if result.Total > limits.MaxSize {
		return Uploaded{}, commands.Refuse(commands.TooLarge, "%s has %d bytes, and files.maxPerPod and files.maxTotal allow %d; "+
			"a %s file leaves things out", local, result.Total, limits.MaxSize, IgnoreFile)
	}
	remote.MaxSize, remote.OnProgress = limits.MaxSize, counting(&result.Progress, options.OnProgress)
	if result.Tree, err = remote.Save(ctx, files.Uploads, source); err != nil {
		return Uploaded{}, fmt.Errorf("upload %s: %w", local, err)
	}
	upload := commands.Upload{Namespace: options.Namespace, Name: options.Name, Tree: result.Tree}
	reply, err := command(asBegun(ctx), c, commands.RecordUpload, upload, WriteOptions{})
	result.Name, result.Created = reply.Name, reply.Created
	return result, err
}

func counting(progress *Progress, tell func(Progress)) func(moved, known int64) {
	var mu sync.Mutex
	return func(moved, known int64) {
		mu.Lock()
		defer mu.Unlock()
		progress.Moved += moved
		progress.Known += known
		if tell != nil {
			tell(*progress)
		}
	}
}

// localSource fills in the result's File and LeftOut.
func localSource(local string, gitIgnore bool, result *Uploaded) (filetree.Source, error) {
	info, err := os.Stat(local)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		result.File = filepath.Base(local)
		return fileSource(local, result.File), nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s is neither a file nor a directory", local)
	}
	return func(sink filetree.Sink) error {
		root, err := os.OpenRoot(local)
		if err != nil {
			return err
		}
		defer root.Close()
		result.LeftOut = nil
		rules := &ignoreRules{root: root, withGit: gitIgnore}
		onSpecial := func(name string) { result.LeftOut = append(result.LeftOut, name) }
		return filetree.Walk(root, filetree.Top, filetree.WalkOptions{Skip: rules.skip, OnSpecial: onSpecial})(sink)
	}, nil
}

func fileSource(local, name string) filetree.Source {
	return func(sink filetree.Sink) error {
		file, err := os.Open(local)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		entry := FileEntry{Path: name, Type: filetree.File, Mode: info.Mode() & filetree.ModeBits, ModTime: info.ModTime(), Size: info.Size()}
		return sink(entry, file)
	}
}
