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

// addFirewall queues the one table that serves all pods.
func addFirewall(conn *nftables.Conn, opened *nftables.Set) error {
	conn.AddTable(table)
	if err := conn.AddSet(opened, nil); err != nil {
		return err
	}
	chain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority) func(...match) {
		c := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority})
		return func(parts ...match) {
			conn.AddRule(&nftables.Rule{Table: table, Chain: c, Exprs: slices.Concat(parts...)})
		}
	}
	var (
		fromPod    = meta(expr.MetaKeyIIFNAME, expr.CmpOpEq, []byte(linkPrefix))
		toPod      = meta(expr.MetaKeyOIFNAME, expr.CmpOpEq, []byte(linkPrefix))
		notToPod   = meta(expr.MetaKeyOIFNAME, expr.CmpOpNeq, []byte(linkPrefix))
		notIPv4    = meta(expr.MetaKeyNFPROTO, expr.CmpOpNeq, []byte{unix.NFPROTO_IPV4})
		fromOpened = match{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}, &expr.Lookup{SourceRegister: 1, SetName: opened.Name, SetID: opened.ID}}
		// No route leads back to the packet's source by the link that it came on.
		spoofed = match{
			&expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true},
			&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: make([]byte, 4)},
		}
		accept = match{&expr.Verdict{Kind: expr.VerdictAccept}}
		drop   = match{&expr.Verdict{Kind: expr.VerdictDrop}}
	)

	guard := chain("guard", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw)
	guard(fromPod, notIPv4, drop)
	guard(fromPod, spoofed, drop)
	guard(fromPod, address(destinationOffset, loopback), drop)
	guard(fromPod, address(destinationOffset, linkLocal), drop)

	forward := chain("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter)
	forward(fromPod, accept)
	forward(tracked(expr.CtKeySTATE, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED), accept)
	forward(tracked(expr.CtKeySTATUS, statusDNAT), accept)
	forward(toPod, drop)
	// Opening an interface for replies must not make the host a router.
	forward(fromOpened, meta(expr.MetaKeyNFPROTO, expr.CmpOpEq, []byte{unix.NFPROTO_IPV4}), drop)

	nat := chain("masquerading", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource)
	nat(address(sourceOffset, Subnet), notToPod, match{&expr.Masq{}})
	return nil
}

// meta compares as many bytes as value has, so a name matches by its prefix.
func meta(key expr.MetaKey, op expr.CmpOp, value []byte) match {
	return match{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Op: op, Data: value}}
}

// address matches a prefix of whole bytes.
func address(offset uint32, prefix netip.Prefix) match {
	octets := prefix.Addr().AsSlice()[:prefix.Bits()/8]
	return append(meta(expr.MetaKeyNFPROTO, expr.CmpOpEq, []byte{unix.NFPROTO_IPV4}),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: uint32(len(octets))},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: octets},
	)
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
