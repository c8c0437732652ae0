package bus

func SyncsAlways(b *Bus) bool { return b.server.JetStreamConfig().SyncAlways }
