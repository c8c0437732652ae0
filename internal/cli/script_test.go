package cli

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cellactor/cellactor/internal/controller/controllertest"
	"github.com/cellactor/cellactor/internal/datadir"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cellactor": func() { os.Exit(Main("1.2.3")) }})
}

// In a script, "controller" starts a real controller whose cells are fake, and
// points CELLACTOR_DATA_DIR at it.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// The race detector would hold up each exit for a second.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[testKey{}] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"controller": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Setenv(datadir.EnvVar, string(controllertest.Start(ts.Value(testKey{}).(testing.TB))))
			},
		},
	})
}

type testKey struct{}
