package failover

var HasPeer = hasPeer
