package controller_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cellactor/cellactor/actors/inventory"
	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func TestOfManyOrphansTheIdleAreEndedAndTheBusyAreSetAside(t *testing.T) {
	r, cloud := startOnEC2(t, func(o *setup) {
		o.Config.Health.ListEvery.Duration = 100 * time.Millisecond
		o.MetricsListen = "127.0.0.1:0"
	})
	r.createJob()
	testbed.Eventually(t, "an instance is bought", func() bool { return len(cloud.Instances()) == 1 })
	own := cloud.Instances()[0]
	plant := func(more map[string]string) ec2test.Instance {
		tags := map[string]string{"cellactor/cluster": own.Tags["cellactor/cluster"], "cellactor/launch": "lost"}
		maps.Copy(tags, more)
		return cloud.Plant(own.Type, ec2test.SubnetA, tags)
	}
	busy := plant(map[string]string{"cellactor/namespace": "ci", "cellactor/pod": "build"})
	for range inventory.MaxEndedPerListing + 2 {
		plant(nil)
	}

	testbed.Eventually(t, "the idle orphans are ended", func() bool { return len(cloud.Live()) == 2 })
	testbed.Eventually(t, "the busy one is set aside", func() bool {
		node, err := r.client.Node(t.Context(), busy.ID)
		return err == nil && client.NodeStage(node) == commands.StageSetAside && strings.Contains(fmt.Sprint(node.Status.Conditions), "ci/build")
	})
	r.wantMetrics("nodes{kind=\"cell\",stage=\"SetAside\"} 1\n")
	testbed.Eventually(t, "all else is down", func() bool { return r.down().None() })
	if aside := r.down().SetAside; fmt.Sprint(aside) != "["+busy.ID+"]" || len(cloud.Live()) != 1 {
		t.Errorf("down names %v, and %d instances are left", aside, len(cloud.Live()))
	}
}

func TestADownEndsAnOrphanThatNoListingHasShown(t *testing.T) {
	r, cloud := startOnEC2(t, func(o *setup) { o.Config.Health.ListEvery.Duration = time.Hour })
	r.createJob()
	testbed.Eventually(t, "an instance is bought", func() bool { return len(cloud.Instances()) == 1 })
	own := cloud.Instances()[0]
	cloud.Plant(own.Type, ec2test.SubnetA, map[string]string{"cellactor/cluster": own.Tags["cellactor/cluster"], "cellactor/launch": "lost"})

	testbed.Eventually(t, "all is down", func() bool { return r.down().None() })
	if left := cloud.Live(); len(left) > 0 {
		t.Errorf("down leaves %v", left)
	}
}
