package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/dev/testbed/manual"
	"github.com/cellactor/cellactor/internal/frontend/cli"
)

func newRoot() *cobra.Command { return cli.NewRoot(&cli.Globals{}, "test", ownCommands...) }

func inRepository(t *testing.T, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join("../..", pattern)) // Only a bad pattern fails.
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

func eachPage(t *testing.T, check func(t *testing.T, path string, page manual.Page)) {
	for _, path := range append(inRepository(t, "README.md"), inRepository(t, "docs/*.md")...) {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, path, manual.Read(t, path)) })
	}
}

// parse takes a command line as far as it goes without running.
func parse(args []string) error {
	cmd, rest, err := newRoot().Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return errors.New("no such subcommand")
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

// checkScript parses each call of the program, also one behind sudo or ssh.
func checkScript(t *testing.T, script string) {
	t.Helper()
	for _, words := range manual.Commands(t, script) {
		if len(words) > 1 && words[0] == "ssh" {
			words = words[2:]
		}
		if len(words) > 0 && words[0] == "sudo" {
			words = words[1:]
		}
		if len(words) > 0 && filepath.Base(words[0]) == "cellactor" {
			if err := parse(words[1:]); err != nil {
				t.Errorf("%s: %v", strings.Join(words, " "), err)
			}
		}
	}
}

func TestAWrongCommandLineDoesNotParse(t *testing.T) {
	for _, line := range []string{"upp", "audit lgo", "up --lisen :1", "up now", "token --ttl soon", "agent --leave --token x"} {
		if parse(strings.Fields(line)) == nil {
			t.Errorf("%s parses", line)
		}
	}
}

func TestTheManualsCommandsParse(t *testing.T) {
	eachPage(t, func(t *testing.T, _ string, page manual.Page) {
		for _, block := range page.Blocks {
			checkScript(t, block.Script())
		}
	})
}

func TestTheExamplesInTheHelpParse(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		checkScript(t, cmd.Example)
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRoot())
}

var longFlag = regexp.MustCompile(` --([a-z][a-z-]*)`)

// A sentence may leave out arguments, and the program's name too.
func TestCommandsInSentencesHaveTheirFlags(t *testing.T) {
	eachPage(t, func(t *testing.T, _ string, page manual.Page) {
		for _, span := range page.Spans {
			line, named := strings.CutPrefix(span, "cellactor ")
			cmd, _, err := newRoot().Find(strings.Fields(line))
			if err != nil && named && !strings.HasPrefix(line, "COMMAND") {
				t.Errorf("%s: %v", span, err)
			}
			for _, flag := range longFlag.FindAllStringSubmatch(line, -1) {
				if cmd.HasParent() && cmd.Flag(flag[1]) == nil {
					t.Errorf("%s: %s has no --%s", span, cmd.CommandPath(), flag[1])
				}
			}
		}
	})
}

func TestEveryCommandIsInTheManual(t *testing.T) {
	spans := manual.Read(t, "../../docs/cli.md").Spans
	for _, cmd := range newRoot().Commands() {
		if !slices.ContainsFunc(spans, func(span string) bool { return strings.HasPrefix(span+" ", cmd.Name()+" ") }) {
			t.Errorf("docs/cli.md lacks %s", cmd.Name())
		}
	}
}

func TestTheManualsYAMLIsAccepted(t *testing.T) {
	eachPage(t, func(t *testing.T, _ string, page manual.Page) {
		for _, block := range page.Blocks {
			var err error
			switch {
			case block.Language != "yaml":
			case strings.HasPrefix(block.Text, "{"): // A piece of some other manifest.
			case strings.HasPrefix(block.Text, "apiVersion:"):
				apply := newRoot()
				apply.SetArgs([]string{"apply", "--dry-run=client", "-f", "-"})
				apply.SetIn(strings.NewReader(block.Text))
				apply.SetOut(io.Discard)
				err = apply.ExecuteContext(t.Context())
			default:
				_, err = config.Parse(config.Default(drivers()...), []byte(block.Text))
			}
			if err != nil {
				t.Errorf("%v in:\n%s", err, block.Text)
			}
		}
	})
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path string, page manual.Page) {
		for _, link := range page.Links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			target := path
			file, anchor, _ := strings.Cut(link, "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", link, err)
			} else if anchor != "" && !slices.Contains(manual.Read(t, target).Anchors, anchor) {
				t.Errorf("%s: there is no such heading", link)
			}
		}
	})
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	links := manual.Read(t, "../../README.md").Links
	for _, path := range inRepository(t, "docs/*.md") {
		if link := "docs/" + filepath.Base(path); !slices.Contains(links, link) {
			t.Errorf("it lacks %s", link)
		}
	}
}
