package ec2test

import (
	"errors"
	"strconv"
)

func (c *Cloud) modifyCredits(r request) (reply, error) {
	type outcome struct {
		ID    string     `xml:"instanceId"`
		Error *reasonXML `xml:"error"`
	}
	var outcomes struct {
		Successful   []outcome `xml:"successfulInstanceCreditSpecificationSet>item"`
		Unsuccessful []outcome `xml:"unsuccessfulInstanceCreditSpecificationSet>item"`
	}
	for _, member := range r.members("InstanceCreditSpecification") {
		id, credits := r.get(member+".InstanceId"), r.get(member+".CpuCredits")
		if credits != "standard" && credits != "unlimited" {
			return nil, refuse("InvalidCpuCredits.Malformed", "The CpuCredit parameter requires a value of either standard or unlimited.")
		}
		i, err := c.lookUpIn(r, id, Running, Stopped)
		if err == nil && !i.kind.burstable() {
			err = refuse("InstanceCreditSpecification.NotSupported", "The %s instance type does not support CPU credits.", i.Type)
		}
		if err != nil {
			outcomes.Unsuccessful = append(outcomes.Unsuccessful, outcome{id, new(reasonXML(asRefusal(err)))})
			continue
		}
		i.Credits = credits
		outcomes.Successful = append(outcomes.Successful, outcome{ID: id})
	}
	return outcomes, nil
}

func (c *Cloud) modifyAttribute(r request) (reply, error) {
	i, err := c.lookUpIn(r, r.get("InstanceId"), Pending, Running, Stopping, Stopped)
	if err != nil {
		return nil, err
	}
	switch groups := r.list("GroupId"); {
	case len(groups) > 0 && r.has("SourceDestCheck"):
		return nil, refuse("InvalidParameterCombination", "Fields for multiple attribute types specified: sourceDestCheck, groupSet")
	case len(groups) > 0:
		if err := checkAttachable(groups); err != nil {
			return nil, err
		}
		i.Groups = groups
	case r.has("SourceDestCheck"):
		i.SourceDestCheck = r.flag("SourceDestCheck.Value", true)
		c.deliverRoutes(i)
	default:
		return nil, refuse("InvalidParameterCombination", "No attributes specified.")
	}
	return done, nil
}

func (c *Cloud) modifyMetadataOptions(r request) (reply, error) {
	i, err := c.lookUpIn(r, r.get("InstanceId"), Running, Stopped)
	if err != nil {
		return nil, err
	}
	options, err := i.Metadata.changed(r, "")
	if err != nil {
		return nil, err
	}
	i.Metadata = options
	return struct {
		ID      string          `xml:"instanceId"`
		Options MetadataOptions `xml:"instanceMetadataOptions"`
	}{i.ID, options}, nil
}

func (o MetadataOptions) changed(r request, prefix string) (MetadataOptions, error) {
	tokens, tokensErr := r.choice(prefix+"HttpTokens", o.Tokens, "optional", "required")
	endpoint, endpointErr := r.choice(prefix+"HttpEndpoint", o.Endpoint, "enabled", "disabled")
	hops := r.number(prefix+"HttpPutResponseHopLimit", o.HopLimit)
	if hops < 1 || hops > 64 {
		return o, invalidValue("HttpPutResponseHopLimit", strconv.Itoa(hops))
	}
	return MetadataOptions{tokens, endpoint, hops}, errors.Join(tokensErr, endpointErr)
}
