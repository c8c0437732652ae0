package ec2test

import (
	"net/netip"
	"slices"
)

// ForeignInterface is the target of planted routes.
const ForeignInterface = "eni-0ffffffffffffffff"

// A Route is one that was created or planted.
type Route struct {
	Table, Destination string
	// InstanceID is empty for a blackhole, whose instance is terminated, and for a planted route.
	InterfaceID, InstanceID string
	Blackhole               bool
}

// Routes leaves out the local and default routes that every table has.
func (c *Cloud) Routes() []Route {
	defer c.lock()()
	return convert(c.routes, c.current)
}

// PlantRoute adds somebody else's route.
func (c *Cloud) PlantRoute(table, destination string) {
	defer c.lock()()
	c.routes = append(c.routes, Route{Table: table, Destination: destination, InterfaceID: ForeignInterface})
}

func (c *Cloud) current(route Route) Route {
	if i := c.byID[route.InstanceID]; i != nil {
		route.Blackhole = i.State == Terminated || i.State == Stopped
		if i.State == Terminated {
			route.InstanceID = ""
		}
	}
	return route
}

const anywhere = "0.0.0.0/0"

func checkTable(id string) error {
	if id != MainRouteTable && id != RouteTableA {
		return refuse("InvalidRouteTableID.NotFound", "The routeTable ID '%s' does not exist", id)
	}
	return nil
}

// readRoute also gives the route's place in c.routes, or -1.
func (c *Cloud) readRoute(r request) (route Route, place int, err error) {
	destination, err := netip.ParsePrefix(r.get("DestinationCidrBlock"))
	if err != nil || !destination.Addr().Is4() {
		return route, -1, invalidValue("destinationCidrBlock", r.get("DestinationCidrBlock"))
	}
	route = Route{Table: r.get("RouteTableId"), Destination: destination.Masked().String()}
	place = slices.IndexFunc(c.routes, func(other Route) bool { return other.Table == route.Table && other.Destination == route.Destination })
	return route, place, checkTable(route.Table)
}

func (c *Cloud) createRoute(r request) (reply, error) {
	route, place, err := c.readRoute(r)
	if err != nil {
		return nil, err
	}
	target, err := c.routeTarget(r)
	if err != nil {
		return nil, err
	}
	destination, vpc := netip.MustParsePrefix(route.Destination), netip.MustParsePrefix(VPCRange)
	isSubnet := slices.ContainsFunc(Subnets, func(s Subnet) bool { return s.Range == destination })
	switch {
	case place >= 0 || route.Destination == anywhere || destination == vpc:
		return nil, refuse("RouteAlreadyExists", "The route identified by %s already exists.", destination)
	case vpc.Overlaps(destination) && destination.Bits() > vpc.Bits() && !isSubnet:
		return nil, refuse("InvalidParameterValue", "Route destination doesn't match any subnet CIDR blocks.")
	}
	route.InterfaceID, route.InstanceID = target.InterfaceID, target.ID
	c.routes = append(c.routes, route)
	c.deliverRoutes(target)
	return done, nil
}

func (c *Cloud) routeTarget(r request) (*instance, error) {
	switch {
	case r.has("InstanceId") == r.has("NetworkInterfaceId"):
		return nil, refuse("InvalidParameterCombination", "The request must contain exactly one of networkInterfaceId and instanceId")
	case r.has("InstanceId"):
		return c.lookUpIn(r, r.get("InstanceId"), Running)
	}
	return c.lookUpInterface(r, r.get("NetworkInterfaceId"))
}

func (c *Cloud) lookUpInterface(r request, id string) (*instance, error) {
	i, ok := find(c.instances, func(i *instance) bool { return i.InterfaceID == id })
	if !ok || i.State == Terminated || !i.visible(r.Time) {
		return nil, refuse("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID '%s' does not exist", id)
	}
	return i, nil
}

func (c *Cloud) deleteRoute(r request) (reply, error) {
	route, place, err := c.readRoute(r)
	switch {
	case err != nil:
		return nil, err
	case route.Destination == anywhere || route.Destination == VPCRange:
		return nil, refuse("InvalidParameterValue", "cannot remove route %s in route table %s", route.Destination, route.Table)
	case place < 0:
		return nil, refuse("InvalidRoute.NotFound", "no route with destination-cidr-block %s in route table %s", route.Destination, route.Table)
	}
	target := c.byID[c.routes[place].InstanceID]
	c.routes = slices.Delete(c.routes, place, place+1)
	if target != nil {
		c.deliverRoutes(target)
	}
	return done, nil
}

// deliverRoutes gives a booted instance its routes, which bring nothing while it
// checks destinations.
func (c *Cloud) deliverRoutes(i *instance) {
	if i.machine == nil {
		return
	}
	var destinations []netip.Prefix
	for _, route := range c.routes {
		destination := netip.MustParsePrefix(route.Destination)
		if route.InstanceID == i.ID && !i.SourceDestCheck && !slices.Contains(destinations, destination) {
			destinations = append(destinations, destination)
		}
	}
	i.machine.deliver(destinations, i.SourceDestCheck)
}

type tableXML struct {
	ID           string                `xml:"routeTableId"`
	VPC          string                `xml:"vpcId"`
	Routes       []routeXML            `xml:"routeSet>item"`
	Associations []tableAssociationXML `xml:"associationSet>item"`
}

type routeXML struct {
	Destination string `xml:"destinationCidrBlock"`
	Gateway     string `xml:"gatewayId,omitempty"`
	Interface   string `xml:"networkInterfaceId,omitempty"`
	Instance    string `xml:"instanceId,omitempty"`
	State       string `xml:"state"`
	Origin      string `xml:"origin"`
}

type tableAssociationXML struct {
	Table  string `xml:"routeTableId"`
	Subnet string `xml:"subnetId,omitempty"`
	Main   bool   `xml:"main"`
	State  string `xml:"associationState>state"`
}

func (c *Cloud) describeTable(id, subnet string) tableXML {
	table := tableXML{ID: id, VPC: VPC, Associations: []tableAssociationXML{{id, subnet, subnet == "", "associated"}}, Routes: []routeXML{
		{Destination: VPCRange, Gateway: "local", State: "active", Origin: "CreateRouteTable"},
		{Destination: anywhere, Gateway: InternetGateway, State: "active", Origin: "CreateRoute"},
	}}
	for _, route := range convert(c.routes, c.current) {
		if route.Table == id {
			x := routeXML{
				Destination: route.Destination, Interface: route.InterfaceID, Instance: route.InstanceID, State: "active", Origin: "CreateRoute",
			}
			if route.Blackhole {
				x.State = "blackhole"
			}
			table.Routes = append(table.Routes, x)
		}
	}
	return table
}

func (c *Cloud) describeRouteTables(r request) (reply, error) {
	ids := r.list("RouteTableId")
	for _, id := range ids {
		if err := checkTable(id); err != nil {
			return nil, err
		}
	}
	tables, next, err := listing[tableXML]{
		all: []tableXML{c.describeTable(MainRouteTable, ""), c.describeTable(RouteTableA, SubnetA)}, least: 5, most: 100,
		keep: func(t tableXML) bool { return among(ids, t.ID) },
		fields: fields[tableXML]{
			"vpc-id":                func(tableXML) []string { return one(VPC) },
			"route-table-id":        func(t tableXML) []string { return one(t.ID) },
			"association.subnet-id": func(t tableXML) []string { return one(t.Associations[0].Subnet) },
			"association.main":      func(t tableXML) []string { return truth(t.Associations[0].Main) },
		},
	}.page(r, c.pageSize)
	return struct {
		Tables []tableXML `xml:"routeTableSet>item"`
		Next   string     `xml:"nextToken,omitempty"`
	}{tables, next}, err
}
