package ec2_test

import (
	"fmt"
	"testing"

	"github.com/cellactor/cellactor/internal/dev/testbed"
	"github.com/cellactor/cellactor/internal/provider/ec2/ec2test"
)

func TestFindGivesTheInstancesThatAreNoCells(t *testing.T) {
	inAccount(t, func(a *account) {
		p := a.open()
		a.SetPageSize(2)
		a.launch(p, small, 2)
		box := a.Plant("g4dn.xlarge", ec2test.SubnetB, map[string]string{"Name": "GPU box"})
		stopped := a.Plant("t3.small", ec2test.SubnetA, nil)
		a.ShutDown(stopped.ID)
		a.Plant("t3.small", ec2test.SubnetA, map[string]string{"cellactor/cluster": "another"})
		a.Reclaim(a.Plant("t3.small", ec2test.SubnetA, nil).ID)

		found, err := a.open().Find(a.Context())
		testbed.Must(a, err)
		if len(found) != 2 || found[0].ID != box.ID || found[1].ID != stopped.ID {
			a.Fatalf("found %+v", found)
		}
		got := found[0]
		equal(a, "the name and the address", got.Name+" "+got.Address, "GPU box "+box.Address.String())
		equal(a, "the capacity", fmt.Sprint(got.Capacity.Cpu(), got.Capacity.Memory(), got.Capacity.Name("nvidia.com/gpu", "")), "4 16Gi 1")
		equal(a, "the labels", fmt.Sprint(got.Labels), fmt.Sprintf(
			"map[node.kubernetes.io/instance-type:g4dn.xlarge topology.kubernetes.io/region:%s topology.kubernetes.io/zone:%s]",
			ec2test.Region, ec2test.ZoneB))

		a.FailSecondPage("ec2:DescribeInstances", 100)
		if found, err := p.Find(a.briefly()); err == nil || len(found) > 0 {
			a.Errorf("half a listing gave %v, %v", found, err)
		}
	})
}
