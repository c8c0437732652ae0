package network

import (
	"bytes"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "cellactor"}

// Where an IPv4 header holds its addresses.
const (
	sourceOffset      = 12
	destinationOffset = 16
)

// statusDNAT is the kernel's IPS_DST_NAT.
const statusDNAT = 1 << 5

func openedSet() *nftables.Set {
	return &nftables.Set{Table: table, Name: "opened", KeyType: nftables.TypeIFName, KeyByteOrder: binaryutil.NativeEndian}
}

type match = []expr.Any

var (
	fromPod  = meta(expr.MetaKeyIIFNAME, expr.CmpOpEq, []byte(linkPrefix))
	toPod    = meta(expr.MetaKeyOIFNAME, expr.CmpOpEq, []byte(linkPrefix))
	notToPod = meta(expr.MetaKeyOIFNAME, expr.CmpOpNeq, []byte(linkPrefix))
	// The final zero keeps a longer name from matching.
	fromDirect = meta(expr.MetaKeyIIFNAME, expr.CmpOpEq, []byte(directLink+"\x00"))
	toDirect   = meta(expr.MetaKeyOIFNAME, expr.CmpOpEq, []byte(directLink+"\x00"))
	isIPv4     = meta(expr.MetaKeyNFPROTO, expr.CmpOpEq, []byte{unix.NFPROTO_IPV4})
	notIPv4    = meta(expr.MetaKeyNFPROTO, expr.CmpOpNeq, []byte{unix.NFPROTO_IPV4})
	// No route leads back to the packet's source by the link that it came on.
	spoofed = match{
		&expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: make([]byte, 4)},
	}
	accept     = match{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop       = match{&expr.Verdict{Kind: expr.VerdictDrop}}
	masquerade = match{&expr.Masq{}}
)

// A firewall has a function for each chain, which appends a rule.
type firewall struct{ guard, forward, nat func(...match) }

// The chains that the table's own jump to first. They have the rules of the Direct
// pod, if there is one, which may come before or after Routed ones.
const directGuard, directForward, directNAT = "direct-guard", "direct-forward", "direct-masquerading"

func appendTo(conn *nftables.Conn, chain *nftables.Chain) func(...match) {
	return func(parts ...match) {
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: slices.Concat(parts...)})
	}
}

// directChains queues the removal of an earlier pod's rules.
func directChains(conn *nftables.Conn) firewall {
	emptied := func(name string) func(...match) {
		chain := &nftables.Chain{Table: table, Name: name}
		conn.FlushChain(chain)
		return appendTo(conn, chain)
	}
	return firewall{guard: emptied(directGuard), forward: emptied(directForward), nat: emptied(directNAT)}
}

// addFirewall queues the one table that serves all pods.
func addFirewall(conn *nftables.Conn, opened *nftables.Set) error {
	conn.AddTable(table)
	if err := conn.AddSet(opened, nil); err != nil {
		return err
	}
	chain := func(name, direct string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority) func(...match) {
		conn.AddChain(&nftables.Chain{Table: table, Name: direct})
		add := appendTo(conn, conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority}))
		add(match{&expr.Verdict{Kind: expr.VerdictJump, Chain: direct}})
		return add
	}
	f := firewall{
		guard:   chain("guard", directGuard, nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw),
		forward: chain("forward", directForward, nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter),
		nat:     chain("masquerading", directNAT, nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource),
	}
	f.guard(fromPod, notIPv4, drop)
	f.guard(fromPod, address(destinationOffset, loopback), drop)
	f.guard(fromPod, spoofed, drop)
	f.guard(fromPod, address(destinationOffset, linkLocal), drop)
	f.forward(fromPod, accept)
	f.forward(tracked(expr.CtKeySTATE, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED), accept)
	f.forward(tracked(expr.CtKeySTATUS, statusDNAT), accept)
	f.forward(toPod, drop)
	f.nat(address(sourceOffset, Subnet), notToPod, masquerade)
	// Opening an interface for pods must not make the host a router.
	fromOpened := match{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1},
		&expr.Lookup{SourceRegister: 1, SetName: opened.Name, SetID: opened.ID}}
	f.forward(fromOpened, isIPv4, drop)
	return nil
}

func (o Options) directRules(f firewall) {
	f.guard(fromDirect, address(destinationOffset, loopback), drop)
	for _, source := range o.delivered() {
		f.guard(fromDirect, address(sourceOffset, source), accept)
	}
	f.guard(fromDirect, drop)
	f.forward(toDirect, accept)
	for _, network := range o.Site.Networks {
		f.nat(fromDirect, address(destinationOffset, network), accept)
	}
	f.nat(fromDirect, masquerade)
}

// meta compares as many bytes as value has, so a name matches by its prefix.
func meta(key expr.MetaKey, op expr.CmpOp, value []byte) match {
	return match{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Op: op, Data: value}}
}

func address(offset uint32, prefix netip.Prefix) match {
	network := ipNet(prefix.Masked())
	return slices.Concat(isIPv4, match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: network.Mask, Xor: make([]byte, 4)},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: network.IP},
	})
}

// tracked matches a connection that has any of the bits.
func tracked(key expr.CtKey, bits uint32) match {
	none := make([]byte, 4)
	return match{
		&expr.Ct{Key: key, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: binaryutil.NativeEndian.PutUint32(bits), Xor: none},
		&expr.Cmp{Register: 1, Op: expr.CmpOpNeq, Data: none},
	}
}

func namesPodLinks(rule *nftables.Rule) bool {
	return slices.ContainsFunc(rule.Exprs, func(e expr.Any) bool {
		comparison, ok := e.(*expr.Cmp)
		return ok && bytes.HasPrefix(comparison.Data, []byte(linkPrefix))
	})
}
