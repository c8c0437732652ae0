package ec2test

import "strings"

type profileXML struct {
	ARN string `xml:"arn"`
	ID  string `xml:"id"`
}

type associationXML struct {
	ID       string      `xml:"associationId"`
	Instance string      `xml:"instanceId"`
	Profile  *profileXML `xml:"iamInstanceProfile"`
	State    string      `xml:"state"`
}

func (i *instance) profileXML() *profileXML {
	if i.Profile == "" {
		return nil
	}
	return &profileXML{profileARN(i.Profile), "AIPA" + strings.ToUpper(i.Profile)}
}

func readProfile(r request) (string, error) {
	name, arn := r.get("IamInstanceProfile.Name"), r.get("IamInstanceProfile.Arn")
	for _, known := range []string{ReaderProfile, WriterProfile} {
		if name == known || arn == profileARN(known) {
			return known, nil
		}
	}
	return "", refuse("InvalidParameterValue", "Value (%s) for parameter iamInstanceProfile is invalid. Invalid IAM Instance Profile",
		name+arn)
}

func (c *Cloud) associateProfile(r request) (reply, error) {
	if err := c.authorize(r, "iam:PassRole"); err != nil {
		return nil, err
	}
	i, err := c.lookUpIn(r, r.get("InstanceId"), Running, Stopped)
	if err != nil {
		return nil, err
	}
	if i.Profile != "" {
		return nil, refuse("IncorrectState", "There is an existing association for instance %s", i.ID)
	}
	i.Profile, err = readProfile(r)
	return struct {
		Association associationXML `xml:"iamInstanceProfileAssociation"`
	}{associationXML{i.associationID, i.ID, i.profileXML(), "associating"}}, err
}

func (c *Cloud) describeProfileAssociations(r request) (reply, error) {
	ids := r.list("AssociationId")
	instances, next, err := listing[*instance]{
		all: c.instances, least: 5, most: 1000,
		keep: func(i *instance) bool {
			return i.Profile != "" && i.State != Terminated && i.visible(r.Time) && among(ids, i.associationID)
		},
		fields: fields[*instance]{
			"instance-id": instanceFilters["instance-id"],
			"state":       func(*instance) []string { return one("associated") },
		},
	}.page(r, c.pageSize)
	associations := convert(instances, func(i *instance) associationXML {
		return associationXML{i.associationID, i.ID, i.profileXML(), "associated"}
	})
	return struct {
		Associations []associationXML `xml:"iamInstanceProfileAssociationSet>item"`
		Next         string           `xml:"nextToken,omitempty"`
	}{associations, next}, err
}
