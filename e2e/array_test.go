//go:build e2e && linux

package e2e

import (
	"slices"
	"testing"
)

func TestAnArrayIsRetriedAndSummed(t *testing.T) {
	onSite(t, func(s *site) {
		s.up()
		job := func(name, script string, flags ...string) result {
			return s.run(slices.Insert(s.shellJob(script, flags...), 1, name)...)
		}
		s.run("upload", "limit", s.write("limit", "2")).ok()
		const script = `i=$JOB_COMPLETION_INDEX; mkdir /out; echo index $i
			[ $i -lt $(cat /in/limit) ] || { touch /out/core; exit 9; }; echo $((i + 10)) >/out/n`
		job("sweep", script, "--array", "3", "--from-upload", "limit:/in", "--download", "/out:first").
			exits(1, "2 of 3 succeeded, 1 failed", "cellactor retry job/sweep")
		s.wantFile("first/1/n", "11\n")
		s.wantFile("first/2/core", "")
		s.run("artifacts", "get", "job/sweep", "-o", "all").exits(1, "has failed")

		s.run("upload", "limit", s.write("limit", "3")).ok()
		s.run("retry", "job/sweep", "--wait").ok("succeeded")
		equal(s, "the output", s.run("logs", "job/sweep").ok(), "index 0\nindex 1\nindex 2\n")
		equal(s, "every try's output", s.run("logs", "job/sweep", "--index", "2", "-f").ok(), "index 2\nindex 2\n")
		s.run("artifacts", "get", "job/sweep", "-o", "all").exits(1, "all/2/out/core is not among this try's files")
		s.run("artifacts", "get", "job/sweep", "/out/n", "-o", "second").ok()
		s.wantFile("second/2/out/n", "12\n")
		s.run("artifacts", "ls", "job/sweep", "--index", "2").ok("/out/n")

		job("sum", "cat /in/*/out/* >/all", "--after", "job/sweep", "--artifacts-of", "job/sweep:/in", "--download", "/all:sum", "--rm").ok()
		s.wantFile("sum/0/all", "10\n11\n12\n")
	})
}
