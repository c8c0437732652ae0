package ec2test

import (
	"maps"
	"slices"
)

type subnetXML struct {
	ID            string `xml:"subnetId"`
	VPC           string `xml:"vpcId"`
	Zone          string `xml:"availabilityZone"`
	Range         string `xml:"cidrBlock"`
	State         string `xml:"state"`
	FreeAddresses int    `xml:"availableIpAddressCount"`
	Public        bool   `xml:"mapPublicIpOnLaunch"`
	Default       bool   `xml:"defaultForAz"`
}

func (c *Cloud) describeSubnets(r request) (reply, error) {
	ids := r.list("SubnetId")
	for _, id := range ids {
		if _, err := findSubnet(id); err != nil {
			return nil, err
		}
	}
	subnets, next, err := listing[Subnet]{
		all: Subnets, least: 5, most: 1000,
		keep: func(s Subnet) bool { return among(ids, s.ID) },
		fields: fields[Subnet]{
			"vpc-id":            func(Subnet) []string { return one(VPC) },
			"subnet-id":         func(s Subnet) []string { return one(s.ID) },
			"availability-zone": func(s Subnet) []string { return one(s.Zone) },
			"default-for-az":    func(Subnet) []string { return truth(false) },
		},
	}.page(r, max(c.pageSize, len(ids)))
	described := convert(subnets, func(s Subnet) subnetXML {
		return subnetXML{s.ID, VPC, s.Zone, s.Range.String(), "available", c.freeAddresses(s), true, false}
	})
	return struct {
		Subnets []subnetXML `xml:"subnetSet>item"`
		Next    string      `xml:"nextToken,omitempty"`
	}{described, next}, err
}

type groupXML struct {
	ID   string `xml:"groupId"`
	Name string `xml:"groupName"`
	VPC  string `xml:"vpcId"`
}

func describeGroup(id string) groupXML { return groupXML{id, groupNames[id], VPC} }

func (c *Cloud) describeSecurityGroups(r request) (reply, error) {
	ids := r.list("GroupId")
	if err := checkGroups(ids); err != nil {
		return nil, err
	}
	groups, next, err := listing[string]{
		all: slices.Sorted(maps.Keys(groupNames)), least: 5, most: 1000,
		keep: func(id string) bool { return among(ids, id) },
		fields: fields[string]{
			"vpc-id":     func(string) []string { return one(VPC) },
			"group-id":   one,
			"group-name": func(id string) []string { return one(groupNames[id]) },
		},
	}.page(r, max(c.pageSize, len(ids)))
	return struct {
		Groups []groupXML `xml:"securityGroupInfo>item"`
		Next   string     `xml:"nextToken,omitempty"`
	}{convert(groups, describeGroup), next}, err
}
