package manifest

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/cellactor/cellactor/commands"
)

func firstParsed(roots values) (*value, error) {
	for root, err := range roots {
		return root, err
	}
	return nil, errors.New("there is no document")
}

func podsOfFile(text string) (pods []Pod, err error) {
	for object, err := range Objects([]byte(text)) {
		var pod Pod
		if err == nil {
			pod, err = object.Pod()
		}
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

func heap() (live, ever uint64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc, stats.TotalAlloc
}

const (
	yamlHead = "apiVersion: v1\nkind: Pod\nmetadata: {name: x}\n"
	jsonHead = `{"apiVersion": "v1", "kind": "Pod", `
)

func TestAWideObjectIsRefusedBeforeItIsInMemory(t *testing.T) {
	const size = 8 << 20
	wide, wideJSON := "["+strings.Repeat("a,", size/2)+"a]", "["+strings.Repeat("1,", size/2)+"1]"
	for name, c := range map[string]struct{ text, says string }{
		"YAML":                  {yamlHead + "x: " + wide, "line 1: the object is over"},
		"a later document":      {yamlHead + "---\n" + yamlHead + "x: " + wide, "line 4: the object is over"},
		"an item":               {"kind: List\nitems:\n- {}\n- x: " + wide, "line 4: the object is over"},
		"a List in flow style":  {"kind: List\nitems: " + wide, "a longer List must be JSON"},
		"JSON":                  {jsonHead + `"x": ` + wideJSON + "}", "as JSON"},
		"a JSON item":           {`{"apiVersion": "v1", "kind": "List", "items": [{"x": ` + wideJSON + "}]}", "as JSON"},
		"JSON that is cut off":  {jsonHead + `"x": ` + wideJSON, "as JSON"},
		"comments":              {strings.Repeat("#\n\n", size/3), "lines with a #"},
		"entries that are wide": {jsonHead + `"spec": {"containers": [` + strings.Repeat("{},", 100_000) + "{}]}}", "too many entries"},
	} {
		t.Run(name, func(t *testing.T) {
			_, before := heap()
			_, err := podsOfFile(c.text)
			_, after := heap()
			wantRefusal(t, err, commands.TooLarge, "", c.says)
			if took := after - before; took > 16*size {
				t.Errorf("it allocated %d MiB", took>>20)
			}
		})
	}
}

func TestALongFileIsReadOneObjectAtATime(t *testing.T) {
	const count = 100
	entries := "[" + strings.Repeat("1,", 7000) + "1]"
	item := `{"apiVersion": "v1", "kind": "Pod", "status": ` + entries + "}"
	for name, text := range map[string]string{
		"YAML documents": strings.Repeat(yamlHead+"status: "+entries+"\n---\n", count),
		"a YAML List":    "apiVersion: v1\nitems:\n" + strings.Repeat("- "+item+"\n", count) + "kind: List",
		"JSON values":    strings.Repeat(item, count),
		"a JSON List":    `{"apiVersion": "v1", "items": [` + strings.Repeat(item+",", count-1) + item + `], "kind": "List"}`,
	} {
		t.Run(name, func(t *testing.T) {
			before, _ := heap()
			read := 0
			for _, err := range Objects([]byte(text)) {
				if err != nil {
					t.Fatal(err)
				}
				read++
				if read != count/2 {
					continue
				}
				if live, _ := heap(); live > before+16<<20 {
					t.Errorf("%d MiB are held for a file of %d KiB", (live-before)>>20, len(text)>>10)
				}
			}
			if read != count {
				t.Errorf("%d objects were read", read)
			}
		})
	}
}

func TestALongListMeansWhatAShortOneDoes(t *testing.T) {
	const count, linesEach = 300, 8
	list := func(indent, last string) string {
		var text strings.Builder
		text.WriteString(yamlHead + "---\napiVersion: v1\nitems: # many\n")
		for i := range count {
			spec := "*spec"
			if i == 0 {
				spec = "&spec {containers: [{name: shared}]}"
			}
			for line := range strings.Lines(fmt.Sprintf(
				"- spec: %s\n  metadata:\n    name: p%d\n    annotations:\n      a: |\n        - %s\n\n# next\n", spec, i, strings.Repeat("x", 4000))) {
				text.WriteString(indent + line)
			}
		}
		return text.String() + last + "kind: PodList\n---\n" + yamlHead
	}
	lastLine := 7 + count*linesEach
	for _, indent := range []string{"", "  "} {
		pods, err := podsOfFile(list(indent, ""))
		if err != nil || len(pods) != count+2 {
			t.Fatalf("got %d pods: %v", len(pods), err)
		}
		for i, p := range pods[1 : count+1] {
			if p.Pod.Name != fmt.Sprint("p", i) || p.Pod.Spec.Containers[0].Name != "shared" || len(p.Pod.Annotations["a"]) != 4003 {
				t.Fatalf("item %d is %.200v", i, p.Pod)
			}
		}
		for last, says := range map[string]string{
			indent + "- {spek: 1}\n": fmt.Sprintf("did you mean spec? (line %d)", lastLine),
			indent + "- @\n":         fmt.Sprintf("line %d: malformed YAML", lastLine),
			"itemz: 1\n":             fmt.Sprintf("did you mean items? (line %d)", lastLine),
		} {
			if _, err := podsOfFile(list(indent, last)); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want %s", err, says)
			}
		}
	}
	_, err := podsOfFile(strings.Replace(list("", ""), "PodList", "Pod", 1))
	wantRefusal(t, err, commands.Invalid, "items", "only a List")
}

func TestWhatAFileKeepsIsBounded(t *testing.T) {
	var anchors strings.Builder
	for i := range 20 {
		fmt.Fprintf(&anchors, "%sstatus: &a%d %s\n---\n", yamlHead, i, strings.Repeat("x", 500<<10))
	}
	_, err := podsOfFile(anchors.String())
	wantRefusal(t, err, commands.Invalid, "", "anchors expand past")

	_, err = Pods([]byte(strings.Repeat(jsonHead+`"spec": {"containers": [`+strings.Repeat("{},", 10_000)+"{}]}}", 10)))
	wantRefusal(t, err, commands.TooLarge, "", "over 32 MiB")
}
