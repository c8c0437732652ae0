package ec2_test

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cellactor/cellactor/actors"
	"github.com/cellactor/cellactor/actors/dispenser"
	"github.com/cellactor/cellactor/actors/healthcheck"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/eventlog"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
	"github.com/cellactor/cellactor/internal/control/readmodel"
	"github.com/cellactor/cellactor/internal/control/registry"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/engine/reactor"
	"github.com/cellactor/cellactor/internal/provider"
	"github.com/cellactor/cellactor/internal/provider/ec2"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

// A cluster is the controller's real actors, over a log in memory and the real
// provider. Its cells are fake: they boot in a fixed time, and say yes to every step.
type cluster struct {
	*account
	provider *ec2.Provider
	system   *actors.System
	store    readmodel.Store
}

const (
	bootTime = 40 * time.Second
	// latency is what each call to AWS takes.
	latency = 300 * time.Millisecond
)

func inCluster(t *testing.T, test func(*cluster)) { inClusterListing(t, 10*time.Second, test) }

func inClusterListing(t *testing.T, every time.Duration, test func(*cluster)) {
	inAccount(t, func(a *account) {
		a.SetQuota(ec2test.StandardQuota, 10_000)
		a.LimitRates(true)
		c, p, log := &cluster{account: a, store: readmodel.NewStore()}, a.open(), &eventlog.Memory{}
		a.Before(func(ec2test.Call) { time.Sleep(latency) })
		catalog := a.catalog(p)
		f := registry.New(registry.Config{
			Pod:       pod.Rules{StartDeadline: 10 * time.Minute, Cloud: true},
			Node:      node.Rules{BootDeadline: 5 * time.Minute},
			Launch:    launch.Rules{Deadline: 5 * time.Minute, Settle: ec2.Settle},
			Dispenser: dispenser.Config{Catalog: func() provider.Catalog { return catalog }, MaxCells: 2000},
			Health:    healthcheck.Config{Heartbeat: 10 * time.Second, UnknownAfter: 30 * time.Second, LostAfter: time.Minute},
			ListEvery: every, KeepClosed: 1000,
		}, c.store, a.options.Log)
		c.provider = p
		c.system = actors.New(actors.Config{Kinds: registry.Kinds, New: f.New, Log: a.options.Log,
			Outside: func(ctx context.Context, request reactor.Request) (reactor.Result, error) {
				switch request.Message.To() {
				case entity.LogAddress:
					return entity.ServeLog(ctx, log, request.Message)
				case protocol.Provider:
					return protocol.ServeProvider(ctx, p, request.Message)
				case protocol.Registries:
					return "", nil
				}
				_, isStop := request.Message.(protocol.Stop)
				return protocol.AgentAnswer{Has: !isStop}, nil
			},
		})
		for _, address := range f.Resume() {
			c.system.Spawn(address)
		}
		life, end := context.WithCancel(a.Context())
		defer func() {
			end()
			c.system.Stop()
			time.Sleep(time.Minute) // Calls that are under way end.
		}()
		go c.beat(life)
		test(c)
	})
}

func (c *cluster) beat(life context.Context) {
	for ; life.Err() == nil; time.Sleep(10 * time.Second) {
		for _, instance := range c.Live() {
			if time.Since(instance.LaunchedAt) >= bootTime {
				c.system.Tell(protocol.Healthcheck, protocol.Heartbeat{Node: instance.ID})
			}
		}
	}
}

func (c *cluster) ask(message reactor.Message) {
	_, err := c.system.Ask(c.Context(), message, reactor.Origin{By: "test"})()
	testbed.Must(c, err)
}

// create sends the pods one after another, as apply does.
func (c *cluster) create(count int, annotations string) {
	c.createFrom(0, count, annotations)
}

func (c *cluster) createFrom(first, count int, annotations string) {
	template := podOf(c, annotations, "restartPolicy: Never, "+asking(""))
	for i := first; i < first+count; i++ {
		pod := *template
		pod.Name, pod.UID = fmt.Sprint("p", i), types.UID(uuid.NewString())
		c.ask(protocol.CreatePod{Pod: &pod})
		time.Sleep(5 * time.Millisecond)
	}
}

func (c *cluster) podsAt(stage commands.Stage) int {
	return len(c.store.Pods.Select(func(fold entity.Fold[pod.State]) bool { return fold.State.Stage() == stage }))
}

func (c *cluster) await(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(15 * time.Minute); !holds(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

// wantOneEach sees the pods through: each starts on the only instance bought for
// it, keeps that over many listings, and leaves nothing.
func (c *cluster) wantOneEach(pods int, keep time.Duration) {
	c.Helper()
	c.await("every pod is started", func() bool { return c.podsAt(commands.StageStarting) == pods })
	time.Sleep(keep)
	equal(c, "the pods still started", c.podsAt(commands.StageStarting), pods)
	equal(c, "the live instances", len(c.Live()), pods)
	for i := range pods {
		c.ask(protocol.DeletePod{Key: events.PodKey("default", fmt.Sprint("p", i))})
	}
	c.await("every pod is deleted", func() bool { return c.podsAt(commands.StageDeleted) == pods })
	equal(c, "the instances ever", len(c.Instances()), pods)
	equal(c, "the instances left", len(c.Live()), 0)
	equal(c, "the routes left", len(c.Routes()), 0)
}

func TestAThousandAlikePodsAreLaunchedWithinThirtySimulatedSeconds(t *testing.T) {
	pods := 1000
	// The race detector makes this ten times slower, and fewer pods still overrun every bucket.
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		pods = 250
	}
	// Parsing the listings is what takes real time.
	inClusterListing(t, 2*time.Minute, func(c *cluster) {
		began := time.Now()
		c.create(pods, "cellactor/security-groups: "+ec2test.WebGroup+", cellactor/instance-profile: "+ec2test.ReaderProfile)
		c.await("all are launched", func() bool { return len(c.Instances()) >= pods })
		took := c.Instances()[pods-1].LaunchedAt.Sub(began)
		c.Logf("%s of simulated time, and %d calls of RunInstances", took, len(c.Calls("ec2:RunInstances")))
		if took > 30*time.Second {
			c.Errorf("the last instance was launched after %s", took)
		}
		c.await("every pod is started", func() bool { return c.podsAt(commands.StageStarting) == pods })
		c.Logf("all are dispatched after %s", time.Since(began))
		for _, i := range c.Instances() {
			if i.Tags["cellactor/pod"] == "" || i.Profile != ec2test.ReaderProfile || !slices.Contains(i.Groups, ec2test.WebGroup) {
				c.Fatalf("%s has the tags %v, the profile %q and the groups %v", i.ID, i.Tags, i.Profile, i.Groups)
			}
		}
		for _, action := range []string{
			"CreateTags", "ModifyInstanceAttribute", "ModifyInstanceMetadataOptions",
			"AssociateIamInstanceProfile", "DescribeIamInstanceProfileAssociations",
		} {
			if calls := len(c.Calls("ec2:" + action)); calls > pods+pods/20 {
				c.Errorf("%d calls of %s, where one for each pod would do", calls, action)
			}
		}
		c.wantOneEach(pods, 0)
	})
}

func TestEC2sFaultsLeadToNoDuplicateNoLeakAndNoHealthyInstanceEnded(t *testing.T) {
	faults := map[string]func(*cluster){
		"a lost launch reply":        func(c *cluster) { c.LoseReplies("ec2:RunInstances", 3) },
		"hidden for a minute":        func(c *cluster) { c.HideNew(time.Minute) },
		"a policy that goes by tags": func(c *cluster) { c.HideNew(time.Minute); c.AuthorizeByTags() },
		"a failed second page":       func(c *cluster) { c.SetPageSize(2); c.FailSecondPage("ec2:DescribeInstances", 10) },
		"a zone that runs out":       func(c *cluster) { c.LimitCapacity(ec2test.Pool{Zone: ec2test.ZoneA}, 3) },
		"slow terminations": func(c *cluster) {
			c.SetShutdownTime(2 * time.Minute)
			c.Cloud.Fail("ec2:TerminateInstances", 3, "InternalError")
		},
	}
	each := maps.Clone(faults)
	faults["all at once"] = func(c *cluster) {
		for _, cause := range each {
			cause(c)
		}
	}
	for name, cause := range faults {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				cause(c)
				c.create(8, "cellactor/security-groups: "+ec2test.WebGroup)
				c.wantOneEach(8, 6*time.Minute)
			})
		})
	}
}

func TestFallbackGoesAcrossZonesThenTypesThenToOnDemand(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.LimitCapacity(ec2test.Pool{Market: ec2test.Spot}, 0)
		c.create(1, "cellactor/launch-type: spot-preferred, cellactor/instance-type: t3*.small, cellactor/cloud-route: 10.200.0.0/24")
		c.wantOneEach(1, 4*time.Minute)
		var tried []string
		for _, call := range c.Calls("ec2:RunInstances") {
			subnet := call.Parameters.Get("NetworkInterface.1.SubnetId")
			tried = append(tried,
				call.Parameters.Get("InstanceMarketOptions.MarketType")+":"+call.Parameters.Get("InstanceType")+":"+subnet[len(subnet)-1:])
		}
		equal(c, "the tries", strings.Join(tried, " "),
			"spot:t3a.small:a spot:t3a.small:b spot:t3a.small:c spot:t3.small:a spot:t3.small:b spot:t3.small:c :t3a.small:a")
	})
}

func TestARefusalAfterALostReplyBuysNothingInItsPlace(t *testing.T) {
	for _, code := range []string{"AuthFailure", "InsufficientInstanceCapacity", "VcpuLimitExceeded"} {
		t.Run(code, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				c.HideNew(2 * time.Minute)
				c.LoseReplies("ec2:RunInstances", 1)
				c.create(1, "")
				c.await("the instance is launched", func() bool { return len(c.Instances()) == 1 })
				c.Cloud.Fail("ec2:RunInstances", 3, code)
				c.wantOneEach(1, time.Minute)
			})
		})
	}
}

func TestAShortageAfterThrottlingFallsBackAtOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.Cloud.Fail("ec2:RunInstances", 6, "RequestLimitExceeded")
		c.LimitCapacity(ec2test.Pool{Zone: ec2test.ZoneA}, 0)
		c.create(1, "")
		time.Sleep(time.Minute)
		equal(c, "the instances", len(c.Instances()), 1)
	})
}

func TestAnOutageOfADispatchStepFailsNoPod(t *testing.T) {
	for _, code := range []string{"Unavailable", "InternalError", "RequestExpired", "ExpiredToken", "AuthFailure"} {
		t.Run(code, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				c.Cloud.Fail("ec2:ModifyInstanceCreditSpecification", 10, code)
				c.create(1, "")
				c.wantOneEach(1, 0)
			})
		})
	}
}

func TestARouteIsHandedFromADeletedPodToANewOne(t *testing.T) {
	inCluster(t, func(c *cluster) {
		const route = "cellactor/cloud-route: 10.200.0.0/24"
		c.SetShutdownTime(90 * time.Second)
		c.create(1, route)
		c.await("the first pod is started", func() bool { return c.podsAt(commands.StageStarting) == 1 })
		c.ask(protocol.DeletePod{Key: events.PodKey("default", "p0")})
		c.createFrom(1, 1, route)
		allow := c.Deny("ec2:DeleteRoute")
		for _, wait := range []string{"has ended", "is removed"} {
			time.Sleep(70 * time.Second)
			if trouble := c.provider.Trouble(c.Instances()[1].ID); !strings.Contains(trouble.Error, wait) {
				c.Errorf("want a wait until something %s, got %+v", wait, trouble)
			}
		}
		allow()
		time.Sleep(time.Minute)
		equal(c, "the pods started", c.podsAt(commands.StageStarting), 1)
		equal(c, "the routes", len(c.Routes()), 2)
		for _, route := range c.Routes() {
			equal(c, "the route's target", route.InstanceID, c.Instances()[1].ID)
		}
	})
}
