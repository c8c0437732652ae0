package natsserver

func SyncsAlways(b *Bus) bool { return b.servers.(embedded).server.JetStreamConfig().SyncAlways }

const MaxConsumers = maxConsumers
