package network

import (
	"errors"
	"log/slog"
	"net"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"

	"github.com/cellactor/cellactor/internal/dev/testbed"
)

func wantTrial(t *testing.T, want error) {
	t.Helper()
	before := hostState(t)
	if err := Try(t.Context(), Options{Mode: Routed, Owner: "trial", Dir: t.TempDir(), Log: slog.Default()}); !errors.Is(err, want) {
		t.Errorf("the trial gave %v, want %v", err, want)
	}
	if after := hostState(t); after != before {
		t.Errorf("the host had %s, and now has %s", before, after)
	}
}

func TestATrialKeepsItsPacketsOnTheMachine(t *testing.T) {
	testbed.NewOutside(t)
	wantTrial(t, nil)
	uplink, err := netlink.LinkByName(testbed.Uplink)
	testbed.Must(t, err)
	// Any packet would have made the host look for its gateway.
	neighbours, err := netlink.NeighList(uplink.Attrs().Index, netlink.FAMILY_V4)
	testbed.Must(t, err)
	for _, neighbour := range neighbours {
		if neighbour.IP.Equal(net.ParseIP(testbed.OutsideAddress)) {
			t.Errorf("the host has talked to %s", neighbour.IP)
		}
	}
}

func TestATrialNoticesAMachineThatIsOffline(t *testing.T) {
	testbed.NeedNamespaces(t)
	wantTrial(t, ErrOffline)
}

func TestATrialHeedsRulesForTheUplink(t *testing.T) {
	testbed.NewOutside(t)
	chain, conn := dropForwarded(t), &nftables.Conn{}
	wantTrial(t, ErrNotForwarded)
	appendTo(conn, chain)(meta(expr.MetaKeyOIFNAME, expr.CmpOpEq, []byte(testbed.Uplink)), accept)
	testbed.Must(t, conn.Flush())
	wantTrial(t, nil)
}
