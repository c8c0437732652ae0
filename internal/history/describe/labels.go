package describe

import (
	"maps"
	"slices"
	"strings"
)

// LabelChanges gives "with a=b, without c".
func LabelChanges(changes map[string]*string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if value := changes[key]; value != nil {
			parts = append(parts, "with "+key+"="+*value)
		} else {
			parts = append(parts, "without "+key)
		}
	}
	return strings.Join(parts, ", ")
}
