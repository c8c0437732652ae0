package cellactor

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cellactor/cellactor/"

const virtualKubelet = "internal/frontend/virtualkubelet"

var controllersOwn = []string{
	"internal/control/controller", "internal/control/gateway", "internal/control/natsserver", "internal/control/registry",
}

// jsonPath is kubectl's JSONPath, which needs only the standard library.
var jsonPath = []string{"k8s.io/client-go/util/jsonpath", "k8s.io/client-go/third_party/forked/golang/template"}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

// actorOf gives "pod" for actors/pod and actors/pod/dispatch.
func actorOf(pkg string) string {
	rest, isActor := strings.CutPrefix(pkg, "actors/")
	name, _, _ := strings.Cut(rest, "/")
	if isActor {
		return name
	}
	return ""
}

// violation names the rule that a dependency, direct or not, breaks.
func violation(pkg, dependency string) string {
	ours, isOurs := strings.CutPrefix(dependency, module)
	switch {
	case within(dependency, "k8s.io/client-go") && !slices.Contains(jsonPath, dependency) &&
		(pkg == virtualKubelet+"/mirror" || !within(pkg, virtualKubelet, "cmd/cellactor-kubelet")):
		return "client-go stays out of the main binary"
	case within(dependency, "github.com/asynkron/protoactor-go") &&
		(actorOf(pkg) != "" || within(pkg, "internal/engine/entity", "internal/control/registry", "internal/dev/sim")):
		return "reactors know nothing of protoactor"
	case within(dependency, "github.com/aws") && !within(pkg, "internal/provider/ec2", "internal/control/filestore/s3store", "cmd/cellactor"):
		return "only the EC2 provider and the store in S3 use AWS"
	case !isOurs || pkg == "internal/control/controller/controllertest":
		return ""
	case within(pkg, "cmd") && within(ours, "internal/provider/ec2/ec2test", "internal/dev"):
		return "what tests use stays out of the product"
	case pkg == "events":
		return "events imports nothing of ours"
	case actorOf(pkg) != "" && actorOf(ours) != "" && actorOf(pkg) != actorOf(ours):
		return "an actor never imports a sibling"
	case within(pkg, "internal/engine") && within(ours, "actors", "internal") && !within(ours, "internal/engine", "internal/system"):
		return "the engine knows no domain"
	case within(pkg, "internal/control") && within(ours, "internal/agent"):
		return "the controller never imports the agent"
	case within(pkg, "internal/agent", "internal/provider") && within(ours, "internal/control"):
		return "agents and providers never import the controller"
	case strings.HasPrefix(ours, "internal/provider/") && !within(pkg, "internal/provider", "cmd/cellactor"):
		return "only the main program names a provider"
	case pkg == "client" && within(ours, "actors", "eventlog", "internal/api/protocol"):
		return "the client knows only what is said on NATS"
	case within(pkg, "client", "internal/frontend") && (ours == "actors" || within(ours, controllersOwn...)):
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
			checked++
			if violation(pkg, dependency) != "" {
				t.Errorf("%s depends on %s: %s", pkg, dependency, violation(pkg, dependency))
			}
		}
	}
	if checked == 0 || violation("actors/pod/dispatch", module+"actors/node") == "" {
		t.Error("the check checks nothing")
	}
}
