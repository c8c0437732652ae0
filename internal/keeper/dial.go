package keeper

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/workload"
)

// Dial implements workload.Access. The keeper hands over the socket itself, so
// the data does not pass through it.
func (c *Client) Dial(ctx context.Context, claim events.Claim, port int) (conn net.Conn, err error) {
	_, err = c.home.converse(ctx, keeperEnd, call{Op: opDial, Claim: claim, Port: port}, func(l *line) (answer, error) {
		a, err := l.awaitAnswer(nil)
		if err == nil {
			conn, err = receiveSocket(l)
		}
		return a, err
	})
	return conn, err
}

func receiveSocket(l *line) (net.Conn, error) {
	rights := make([]byte, syscall.CmsgSpace(4))
	_, length, _, _, err := l.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, unreachable(err)
	}
	messages, err := syscall.ParseSocketControlMessage(rights[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("the keeper sent no socket"), err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "socket")
	defer file.Close()
	return net.FileConn(file)
}

func serveDial(ctx context.Context, l *line, c call, access workload.Access) {
	conn, err := access.Dial(ctx, c.Claim, c.Port)
	if err != nil {
		l.reply(answer{}.with(err))
		return
	}
	defer conn.Close()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if l.reply(answer{}.with(err)); err == nil {
		// The agent notices a socket that does not come.
		_ = raw.Control(func(fd uintptr) { _, _, _ = l.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(fd)), nil) })
	}
}
