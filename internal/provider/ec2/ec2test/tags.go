package ec2test

import (
	"maps"
	"strings"
	"unicode/utf8"
)

const maxTags, maxTagKey, maxTagValue = 50, 128, 256

// addTags gives the tags of a list to every target, or to none.
func addTags(r request, list string, targets ...map[string]string) error {
	tags := map[string]string{}
	for _, tag := range r.members(list) {
		key, value := r.get(tag+".Key"), r.get(tag+".Value")
		switch _, twice := tags[key]; {
		case key == "" || utf8.RuneCountInString(key) > maxTagKey:
			return refuse("InvalidParameterValue", "Tag key must have 1 to %d characters", maxTagKey)
		case utf8.RuneCountInString(value) > maxTagValue:
			return refuse("InvalidParameterValue", "Tag value exceeds the maximum length of %d characters", maxTagValue)
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return refuse("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved for internal use")
		case twice:
			return refuse("InvalidParameterValue", "Duplicate tag key '%s' specified.", key)
		}
		tags[key] = value
	}
	if len(tags) == 0 {
		return missing("Tag")
	}
	for _, target := range targets {
		merged := maps.Clone(target)
		maps.Copy(merged, tags)
		if len(merged) > maxTags {
			return refuse("TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")
		}
	}
	for _, target := range targets {
		maps.Copy(target, tags)
	}
	return nil
}

func (c *Cloud) createTags(r request) (reply, error) {
	var targets []map[string]string
	for _, id := range r.list("ResourceId") {
		tags, err := c.tagsOf(r, id)
		if err != nil {
			return nil, err
		}
		targets = append(targets, tags)
	}
	if len(targets) == 0 {
		return nil, missing("ResourceId")
	}
	return done, addTags(r, "Tag", targets...)
}

func (c *Cloud) tagsOf(r request, id string) (map[string]string, error) {
	switch kind, _, _ := strings.Cut(id, "-"); kind {
	case "eni":
		i, err := c.lookUpInterface(r, id)
		if err != nil {
			return nil, err
		}
		return i.InterfaceTags, nil
	case "vol":
		i, ok := find(c.instances, func(i *instance) bool { return i.Volume.ID == id && i.State != Terminated && i.visible(r.Time) })
		if !ok {
			return nil, refuse("InvalidVolume.NotFound", "The volume '%s' does not exist.", id)
		}
		return i.VolumeTags, nil
	}
	i, err := c.lookUp(r, id)
	if err != nil {
		return nil, err
	}
	return i.Tags, nil
}
