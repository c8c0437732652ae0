package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cellactor/cellactor/internal/control/config"
	"github.com/cellactor/cellactor/internal/control/controller"
	"github.com/cellactor/cellactor/internal/control/controller/controllertest"
	"github.com/cellactor/cellactor/internal/control/filestore"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/history/archive/store"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/objects"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cellactor": func() { os.Exit(Main("1.2.3")) }})
}

// In a script, "controller" starts a real controller whose cells are fake, and
// points CELLACTOR_DATA_DIR at it. Given again it restarts it, which loses the cells.
// It may name a configuration file. "eventually REGEXP ARGS" runs cellactor until
// its output matches, for what no command waits for, and "eventually-notes" until its standard error does.
// "lose-archives" restarts the controller without its archives, as if they were files that are kept elsewhere.
// "lose-files" does so without the stored files.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// The race detector would hold up each exit for a second.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[testKey{}] = &script{t: env.T().(testing.TB)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"controller": func(ts *testscript.TestScript, _ bool, args []string) {
				s := ts.Value(testKey{}).(*script)
				options := controllertest.Options(s.t)
				if len(args) > 0 {
					var err error
					options.Config, err = config.Load(options.Config, ts.MkAbs(args[0]))
					ts.Check(err)
				}
				if s.controller != nil {
					s.controller.Stop()
					options.Dir = s.controller.Dir
				}
				s.controller = controllertest.Run(s.t, options)
				ts.Setenv(datadir.EnvVar, string(options.Dir))
			},
			"lose-archives":    loseBucket(store.Bucket),
			"lose-files":       loseBucket(filestore.ObjectBucket),
			"eventually":       eventually("stdout"),
			"eventually-notes": eventually("stderr"),
		},
	})
}

func eventually(stream string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		want := regexp.MustCompile("(?m)" + args[0])
		testbed.Eventually(ts.Value(testKey{}).(*script).t, "the output matches "+args[0], func() bool {
			return ts.Exec("cellactor", args[1:]...) == nil && want.MatchString(ts.ReadFile(stream))
		})
	}
}

func loseBucket(bucket string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, _ []string) {
		s := ts.Value(testKey{}).(*script)
		s.controller.Stop()
		options := s.controller.Options
		controllertest.KeepCells(&options)
		ts.Check(os.RemoveAll(filepath.Join(options.Dir.Store(), "jetstream", "CTL", "streams", objects.StreamOf(bucket))))
		s.controller = controllertest.Run(s.t, options)
	}
}

type testKey struct{}

type script struct {
	t          testing.TB
	controller *controller.Controller
}
