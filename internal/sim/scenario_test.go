package sim

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/actors/dispenser"
	"github.com/cellactor/cellactor/actors/healthcheck"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/view"
)

var update = flag.Bool("update", false, "rewrite the scenarios' transcripts")

// A scenario is a file in testdata. Lines that start with # are comments, those
// that start with > are commands, and the rest is the transcript that each
// command must give. docs/simulator.md lists the commands.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got, problem := play(string(want))
			if problem != "" {
				t.Fatalf("%s\n%s", got, problem)
			}
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := gocmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("the transcript differs (-want +got); if that is meant, run with -update:\n%s", diff)
			}
		})
	}
}

type scene struct {
	*world
	// only, if set, keeps the transcript to the lines that hold one of these words.
	only []string
}

func play(script string) (string, string) {
	var out strings.Builder
	s := scene{world: newWorld(1, defaultConfig())}
	s.dice.loaded = map[Fault]int{}
	problem := s.guard(func() {
		for line := range strings.Lines(script) {
			command, isCommand := strings.CutPrefix(line, "> ")
			if isCommand || line == "\n" || line[0] == '#' {
				out.WriteString(line)
			}
			if isCommand {
				s.transcript = nil
				s.do(strings.Fields(command))
				for told := range strings.Lines(s.transcript.String()) {
					if s.only == nil || slices.ContainsFunc(s.only, func(word string) bool { return strings.Contains(told, word) }) {
						out.WriteString(told)
					}
				}
			}
		}
	})
	return out.String(), problem
}

func (s *scene) do(words []string) {
	verb, args := words[0], words[1:]
	if verb != "config" && s.ids == 0 && len(s.controllers) == 0 {
		s.oracle = newOracle(s.world)
		s.startController()
		s.ids++
	}
	switch verb {
	case "config":
		s.configure(args)
	case "create":
		for name := range strings.SplitSeq(args[0], ",") {
			s.create(s.podOf(name, args[1:]))
		}
	case "delete":
		s.delete(args[0], nil)
	case "kubectl": // kubectl create NAME POLICY …, or kubectl delete NAME GRACE
		if s.kube == nil {
			s.joinKubernetes()
		}
		if args[0] == "create" {
			s.kube.create(s.podOf(args[1], args[2:]))
		} else {
			s.kube.delete(args[1], int64(s.number(args[2])))
		}
	case "host": // host SLOTS CPUS
		s.addHost(s.number(args[0]), s.number(args[1]))
	case "instance":
		s.cloud.toggleInstance(args[0])
	case "node": // node ORDER NAME [VALUE]
		s.require(orders[args[0]] != nil, "there is no order %q", args[0])
		s.order(args[0], args[1], strings.Join(args[2:], ""))
	case "set":
		rest, minReady, _ := strings.Cut(strings.Join(args[1:], " "), "minReady=")
		pod := s.podOf(args[0], strings.Fields("Always "+rest))
		s.applySet(setSpec{name: pod.name, pool: pod.pool, image: pod.image, tolerates: pod.tolerates, minReady: int32(s.number(cmp.Or(minReady, "0")))})
	case "unset":
		s.deleteSet(args[0])
	case "inject": // inject COUNT FAULT
		s.require(slices.Contains(Faults(), strings.Join(args[1:], " ")), "there is no fault %q", args[1:])
		s.dice.loaded[Fault(strings.Join(args[1:], " "))] = s.number(args[0])
	case "cause": // cause INCIDENT [on CELL] [for DURATION]
		name, lasts, _ := strings.Cut(strings.Join(args, " "), " for ")
		name, cell, _ := strings.Cut(name, " on ")
		s.happen(incidentNamed(Fault(name)), cell, s.duration(lasts))
	case "backup":
		s.backUp()
	case "restore":
		s.require(s.restore(), "a host has come or gone since the backup")
	case "resume":
		s.resume()
	case "wait":
		s.advance(s.duration(args[0]))
	case "skip":
		s.advance(s.duration(args[0]))
		s.transcript = nil
	case "only":
		s.only = slices.Clone(args)
		if len(args) == 0 {
			s.only = nil
		}
	case "state":
		s.showState()
	default:
		s.require(false, "there is no command %q", verb)
	}
}

func (s *scene) showState() {
	for _, key := range s.oracle.pods.keys {
		if s.oracle.pods.latest[key].Archived() {
			continue
		}
		state := view.PodState(s.oracle.pods.latest[key])
		s.note("state", "%s", strings.Join(strings.Fields(fmt.Sprintln(state.UID, state.Phase, state.Stage, state.Node, state.Reason, state.Message)), " "))
	}
	var machines []string
	for _, m := range s.cloud.existing() {
		machines = append(machines, m.ID)
	}
	s.note("state", "machines: %v", machines)
}

func (s *scene) configure(settings []string) {
	for _, setting := range settings {
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "maxCells":
			s.config.Dispenser.MaxCells = s.number(value)
		case "health": // HEARTBEAT,UNKNOWN,LOST, for the controllers that start from now on
			times := strings.Split(value, ",")
			s.config.Health = healthcheck.Config{Heartbeat: s.duration(times[0]), UnknownAfter: s.duration(times[1]), LostAfter: s.duration(times[2])}
			s.config.Node.Heartbeat = s.config.Health.Heartbeat
		case "cloud":
			s.sellMachines()
		case "expect":
			s.expectHosts()
		case "promise": // a pool that the catalog's cells are in, and the real ones are not
			catalog := s.config.Dispenser.Catalog()
			catalog.Labels = map[string]string{poolLabel: value}
			s.config.Dispenser.Catalog = func() provider.Catalog { return catalog }
		case "maxCents":
			s.config.Dispenser.MaxCostPerHour = float64(s.number(value)) / 100
		case "pool":
			s.config.Dispenser.Pools = []dispenser.Pool{{InstanceType: "small", Count: s.number(value), Images: []string{"app"}}}
		default:
			s.require(false, "there is no setting %q", key)
		}
	}
}

func (s *scene) podOf(name string, args []string) podSpec {
	spec := podSpec{name: name, policy: corev1.RestartPolicy(args[0]), image: "app", wishes: map[string]string{}}
	for _, arg := range args[1:] {
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "runs":
			spec.runFor = s.duration(value)
		case "exit":
			spec.exitCode = s.number(value)
		case "image":
			spec.image = value
		case "pool":
			spec.pool = value
		case "tolerates":
			spec.tolerates = value
		case "patience":
			spec.wishes["healthcheck-healthy-timeout"] = value
		case "launch-type", "retry-on-interruption", "cloud-route":
			spec.wishes[key] = value
		case "large":
			spec.cpus = 4
		default:
			s.require(false, "a pod has no %q", key)
		}
	}
	return spec
}

func (s *scene) number(text string) int {
	n, err := strconv.Atoi(text)
	s.require(err == nil, "%v", err)
	return n
}

func (s *scene) duration(text string) time.Duration {
	if text == "" {
		return 0
	}
	d, err := time.ParseDuration(text)
	s.require(err == nil, "%v", err)
	return d
}
