//go:build e2e && linux

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/dev/testbed/manual"
)

// block gives the only block of a page that has the words, without the answers of a console.
func block(t testing.TB, page, words string) string {
	t.Helper()
	found := manual.Read(t, inRepository(t, page)).Block(t, words)
	return cmp.Or(found.Script(), found.Text)
}

// A reader types what the manual says into one shell, and reads each answer before going on.
type reader struct {
	*site
	// state has the statements that have changed the shell.
	state string
	typed []typed
}

type typed struct {
	statement string
	*process
}

// newReader has the examples in the home, and the stand-ins for sudo, ssh and systemctl on PATH.
func (s *site) newReader() *reader {
	s.Helper()
	for to, from := range map[string]string{"examples": "../examples", "standins": "testdata/standins"} {
		testbed.Must(s, os.CopyFS(filepath.Join(s.home, to), os.DirFS(from)))
	}
	s.path = filepath.Join(s.home, "standins") + ":" + s.path + ":/usr/bin:/bin"
	return &reader{site: s}
}

// asRootAndNot runs a test for each kind of user, who has the manual's images.
func asRootAndNot(t *testing.T, test func(*reader)) {
	for _, user := range []string{"root", "plain"} {
		t.Run(user, func(t *testing.T) {
			onSite(t, func(s *site) {
				testbed.NeedRoot(s)
				if user == "plain" {
					s.becomePlainUser()
				}
				s.loadManualsImages(string(s.data))
				test(s.newReader())
			})
		})
	}
}

// loadManualsImages has busybox stand in for the public images, in the cache under dir.
func (s *site) loadManualsImages(dir string) {
	s.Helper()
	source, err := name.ParseReference(s.busybox())
	testbed.Must(s, err)
	busybox, err := remote.Image(source, remote.WithAuth(&authn.Basic{Username: testbed.User, Password: testbed.Password}))
	testbed.Must(s, err)
	images := map[name.Reference]v1.Image{name.MustParseReference("alpine:3"): busybox, name.MustParseReference("busybox:1.37"): busybox}
	testbed.Must(s, tarball.MultiRefWriteToFile(filepath.Join(s.home, "images.tar"), images))
	s.run("image", "load", "images.tar", "--data-dir", dir).ok()
}

// A response is what a statement must print.
type response struct {
	text string
	// lasts is for one that stays in the foreground, so that the reader opens another terminal.
	lasts bool
}

func prints(text string) response     { return response{text: text} }
func staysAfter(text string) response { return response{text: text, lasts: true} }

var (
	succeeds = response{}
	isReady  = staysAfter(`"msg":"ready"`)
)

// follow takes a response for each statement, and gives the last one's process.
func (r *reader) follow(script string, responses ...response) (p *process) {
	r.Helper()
	statements := manual.Statements(r, script)
	if len(statements) != len(responses) {
		r.Fatalf("there are %d responses for:\n%s", len(responses), script)
	}
	for i, statement := range statements {
		p = r.enter(statement.Text)
		if want := responses[i]; statement.Background || want.lasts {
			p.awaitOutput(want.text)
		} else {
			p.wait().ok(want.text)
		}
		if responses[i] == isReady {
			r.controller, r.controllers = p, append(r.controllers, p)
		}
		if verb, _, _ := strings.Cut(statement.Text, " "); verb == "eval" || verb == "cd" || verb == "export" {
			r.state += statement.Text + "\n"
		}
	}
	return p
}

func (r *reader) enter(statement string) *process {
	r.Helper()
	shell := r.command("bash", "-e", "-o", "pipefail", "-c", r.state+statement)
	p := start(r, shell)
	r.typed = append(r.typed, typed{statement, p})
	r.Cleanup(func() { interrupt(p) })
	return p
}

// latest gives the process of the last statement that began so.
func (r *reader) latest(beginning string) *process {
	r.Helper()
	for _, one := range slices.Backward(r.typed) {
		if strings.HasPrefix(one.statement, beginning) {
			return one.process
		}
	}
	r.Fatalf("no statement began with %q", beginning)
	return nil
}

// interrupt is Ctrl-C, which reaches each part of a pipeline.
func interrupt(p *process) {
	if p.running() {
		_ = syscall.Kill(-p.command.Process.Pid, syscall.SIGINT) // It may have ended meanwhile.
		p.wait()
	}
}
