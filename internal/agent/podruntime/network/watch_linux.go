package network

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A tableWatch hears from the kernel of each nftables table that is removed.
type tableWatch struct{ socket *os.File }

func watchTables() (tableWatch, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return tableWatch{}, os.NewSyscallError("socket", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)}); err != nil {
		unix.Close(fd)
		return tableWatch{}, os.NewSyscallError("bind", err)
	}
	return tableWatch{os.NewFile(uintptr(fd), "nftables events")}, nil
}

// run signals the removals until ctx ends, and closes the watch.
func (w tableWatch) run(ctx context.Context, removed chan<- struct{}) {
	defer w.socket.Close()
	defer context.AfterFunc(ctx, func() { w.socket.Close() })()
	buffer := make([]byte, 16<<10)
	for {
		n, err := w.socket.Read(buffer)
		// A large change overruns the socket, and may have included a removal.
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
		if err != nil || mayRemoveTable(buffer[:n]) {
			select {
			case removed <- struct{}{}:
			default:
			}
		}
	}
}

func mayRemoveTable(datagram []byte) bool {
	messages, err := syscall.ParseNetlinkMessage(datagram)
	return err != nil || slices.ContainsFunc(messages, func(m syscall.NetlinkMessage) bool {
		return m.Header.Type == unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_DELTABLE
	})
}
