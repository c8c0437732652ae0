//go:build mutants

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var verdict = regexp.MustCompile(`(?m)^seed \d+ failed: .*`)

func TestBreakingARuleFailsTheSimulator(t *testing.T) {
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range mutants {
		t.Run(m.rule, func(t *testing.T) {
			t.Parallel()
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			original := filepath.Join(root, m.file)
			source, err := os.ReadFile(original)
			must(err)
			dir := t.TempDir()
			mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
			must(err)
			must(os.WriteFile(mutated, []byte(strings.Replace(string(source), m.old, m.broken, 1)), 0o600))
			must(os.WriteFile(overlay, replacements, 0o600))

			out, _ := exec.CommandContext(t.Context(), "go", "run", "-overlay", overlay, "./cmd/sim").CombinedOutput()
			found := string(verdict.Find(out))
			if found == "" || strings.Contains(found, "failed: panic") {
				t.Fatalf("no check caught it:\n%s", out[max(0, len(out)-1000):])
			}
			t.Log(found)
		})
	}
}
