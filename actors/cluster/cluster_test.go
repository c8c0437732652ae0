package cluster

import (
	"testing"

	"github.com/cellactor/cellactor/actors/rulestest"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/protocol"
)

func TestCluster(t *testing.T) {
	first, second := events.ArchiveWritten{From: 1, Through: 10}, events.ArchiveWritten{From: 11, Through: 20}
	record := func(archive events.ArchiveWritten) protocol.RecordArchive {
		return protocol.RecordArchive{ArchiveWritten: archive}
	}
	down := rulestest.History{events.DownBegun{}}
	rulestest.Run(t, Rules{}, events.ClusterKey, rulestest.Cases{
		"the first archive starts at the first commit": {When: record(first), Then: rulestest.History{first}},
		"an archive follows on from the last": {
			Given: rulestest.History{first}, When: record(second), Then: rulestest.History{second},
		},
		"archives leave no gap": {When: record(second), Refused: commands.Conflict},
		"archives do not overlap": {
			Given: rulestest.History{first}, When: record(events.ArchiveWritten{From: 10, Through: 20}), Refused: commands.Conflict,
		},
		"an archive is recorded once": {Given: rulestest.History{first, second}, When: record(first)},
		"a backup is recorded":        {When: protocol.RecordBackup{}, Then: rulestest.History{events.BackupBegun{}}},
		"a down begins":               {When: protocol.BeginDown{}, Then: down},
		"there is one down at a time": {Given: down, When: protocol.BeginDown{}},
		"a down finishes": {
			Given: down, When: protocol.FinishDown{Seq: 1}, Then: rulestest.History{events.DownFinished{}},
		},
		"the end of an earlier down does not finish the next": {
			Given: down.And(events.DownFinished{}, events.DownBegun{}), When: protocol.FinishDown{Seq: 1},
		},
		"a resume ends the pause": {
			Given: rulestest.History{events.Restored{}}, When: protocol.EndPause{}, Then: rulestest.History{events.Resumed{}},
		},
		"a repeated resume changes nothing": {
			Given: rulestest.History{events.Restored{}, events.Resumed{}}, When: protocol.EndPause{},
		},
	})
}
