// Package codec is how commits are written outside the stream: as exported lines, and as archives.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/cellactor/cellactor/events"
)

const seqPrefix = `{"seq":`

// AppendLine writes a record as one line of an export: its stored bytes, with its
// sequence put in front.
func AppendLine(to []byte, record events.Record) []byte {
	to = strconv.AppendUint(append(to, seqPrefix...), record.Seq, 10)
	return append(append(append(to, ','), bytes.TrimPrefix(record.Data, []byte("{"))...), '\n')
}

// ParseLine undoes AppendLine. A line that a tool such as jq has only laid out
// differently gives the stored bytes too.
func ParseLine(line []byte) (events.Record, error) {
	record, asWritten := cutSeq(line)
	if asWritten && events.Intact(record.Data) {
		var head struct {
			Kind      events.Kind `json:"kind"`
			Namespace string      `json:"namespace"`
			Name      string      `json:"name"`
		}
		if jsonv2.Unmarshal(record.Data, &head) == nil {
			record.Key = events.Key(head)
			return record, nil
		}
	}
	var commit events.Commit
	if err := json.Unmarshal(line, &commit); err != nil {
		return events.Record{}, fmt.Errorf("it is not a commit: %w", err)
	}
	if commit.Seq == 0 {
		return events.Record{}, errors.New("it has no seq, so it is not from audit log -o jsonl")
	}
	data, err := commit.Encode()
	if again, _ := json.Marshal(commit); err != nil || !bytes.HasSuffix(data, []byte(`"`+commit.CRC+`"}`)) || !sameJSON(line, again) {
		data = bytes.Clone(line) // The line has been changed. Keep it as it is, for a verification to report.
	}
	return events.Record{Key: commit.Key(), Seq: commit.Seq, Data: data}, nil
}

func cutSeq(line []byte) (events.Record, bool) {
	rest, leads := bytes.CutPrefix(line, []byte(seqPrefix))
	number, fields, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.ParseUint(string(number), 10, 64)
	if !leads || err != nil {
		return events.Record{}, false
	}
	return events.Record{Seq: seq, Data: append(append(make([]byte, 0, len(fields)+1), '{'), fields...)}, true
}

// sameJSON uses a decoder that refuses a repeated name, since readers would disagree on its value.
func sameJSON(a, b []byte) bool {
	var first, second any
	return jsonv2.Unmarshal(a, &first) == nil && jsonv2.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}
