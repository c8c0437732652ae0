package cellactor

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cellactor/cellactor/"

// jsonPath is kubectl's JSONPath, which needs only the standard library.
var jsonPath = []string{"k8s.io/client-go/util/jsonpath", "k8s.io/client-go/third_party/forked/golang/template"}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

// actorOf gives "pod" for actors/pod and actors/pod/dispatch.
func actorOf(pkg string) string {
	rest, isActor := strings.CutPrefix(pkg, "actors/")
	if name, _, _ := strings.Cut(rest, "/"); isActor {
		return name
	}
	return ""
}

// violation names the rule that a dependency, direct or not, breaks.
func violation(pkg, dependency string) string {
	ours, isOurs := strings.CutPrefix(dependency, module)
	switch {
	case within(dependency, "k8s.io/client-go") && !slices.Contains(jsonPath, dependency) && (pkg == "internal/vnode/twin" || !within(pkg, "internal/vnode", "cmd/cellactor-kubelet")):
		return "client-go stays out of the main binary"
	case within(dependency, "github.com/asynkron/protoactor-go") && (actorOf(pkg) != "" || within(pkg, "internal/shell", "internal/fleet", "internal/sim")):
		return "reactors know nothing of protoactor"
	case within(dependency, module+"internal/provider/ec2/ec2test", module+"internal/testbed") && within(pkg, "cmd"):
		return "what tests use stays out of the product"
	case within(dependency, "github.com/aws") && !within(pkg, "internal/provider/ec2", "internal/controller", "cmd/cellactor"):
		return "AWS appears only in the EC2 provider, and in what starts that"
	case !isOurs:
		return ""
	case pkg == "events":
		return "events imports nothing of ours"
	case actorOf(pkg) != "" && actorOf(ours) != "" && actorOf(pkg) != actorOf(ours):
		return "an actor never imports a sibling"
	case pkg == "internal/shell" && within(ours, "actors", "internal/protocol"):
		return "the shell knows no entity"
	case pkg == "client" && within(ours, "actors", "eventlog", "internal/protocol"):
		return "the client knows only what is said on NATS"
	case within(pkg, "client", "internal/cli", "internal/ui", "internal/vnode") && (ours == "actors" || within(ours, "internal/controller", "internal/gateway", "internal/bus", "internal/fleet")):
		return "front ends use only the client and the read models"
	}
	return ""
}

func TestImportsGoOneWay(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		for _, dependency := range fields[1:] {
			if checked++; violation(pkg, dependency) != "" {
				t.Errorf("%s depends on %s: %s", pkg, dependency, violation(pkg, dependency))
			}
		}
	}
	if checked == 0 || violation("actors/pod/dispatch", module+"actors/node") == "" {
		t.Error("the check checks nothing")
	}
}
