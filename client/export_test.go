package client

import "github.com/nats-io/nats.go"

func (c *Client) Conn() *nats.Conn { return c.conn }
