package ec2

import (
	"context"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/fault"
)

// fitRoutes makes the routes hold for every subnet that cells are in.
func (p *Provider) fitRoutes(ctx context.Context, instance *types.Instance, machine events.Machine, routes []netip.Prefix) error {
	if checks := instance.SourceDestCheck; checks == nil || *checks {
		_, err := p.api.ec2.ModifyInstanceAttribute(ctx,
			&ec2.ModifyInstanceAttributeInput{InstanceId: &machine.ID, SourceDestCheck: &types.AttributeBooleanValue{Value: new(false)}})
		if err != nil {
			return err
		}
	}
	tables, err := p.routeTables(ctx, filter("vpc-id", p.survey.Load().VPC))
	if err != nil {
		return err
	}
	for _, table := range tablesOf(tables, p.Subnets) {
		for _, route := range routes {
			if err := p.addRoute(ctx, table, route, machine); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Provider) addRoute(ctx context.Context, table types.RouteTable, destination netip.Prefix, machine events.Machine) error {
	if pointsAt(table, destination, machine) {
		return nil
	}
	at := slices.IndexFunc(table.Routes,
		func(route types.Route) bool { return aws.ToString(route.DestinationCidrBlock) == destination.String() })
	if at >= 0 {
		if err := p.checkHandover(ctx, table.Routes[at]); err != nil {
			return err
		}
	}
	_, err := p.api.ec2.CreateRoute(ctx, &ec2.CreateRouteInput{
		RouteTableId: table.RouteTableId, DestinationCidrBlock: new(destination.String()), NetworkInterfaceId: &machine.Interface,
	})
	if at < 0 && codeOf(err) == "RouteAlreadyExists" { // The next reading will tell whose it is.
		return fault.New(fault.Unreachable, "%v", plain(err))
	}
	return err
}

// checkHandover is fault.Unreachable for a route that goes when another cell has
// ended. EC2 does not tell a cell whose pod is stopping from one whose pod stays,
// nor whose an interface was once it is gone.
func (p *Provider) checkHandover(ctx context.Context, route types.Route) error {
	destination := aws.ToString(route.DestinationCidrBlock)
	if route.State == types.RouteStateBlackhole && route.NetworkInterfaceId != nil {
		return fault.New(fault.Unreachable, "waiting until the route of %s to %s, which is gone, is removed",
			destination, *route.NetworkInterfaceId)
	}
	if route.InstanceId == nil {
		return nil
	}
	holder, err := p.describes.ask(ctx, *route.InstanceId)
	if holder != nil && tagOf(*holder, tagCluster) == p.ClusterID {
		return fault.New(fault.Unreachable, "waiting until the cell %s, which has the route of %s, has ended", *route.InstanceId, destination)
	}
	return err
}

// RemoveRoutes implements provider.Cloud. It looks in every table, since the
// configuration may have changed since the routes were added.
func (p *Provider) RemoveRoutes(ctx context.Context, machine events.Machine, routes []netip.Prefix) error {
	err := p.removeRoutes(ctx, machine, routes)
	if err != nil {
		p.noteTrouble(machine.ID, err)
	} else {
		p.clearTrouble(machine.ID)
	}
	return err
}

func (p *Provider) removeRoutes(ctx context.Context, machine events.Machine, routes []netip.Prefix) error {
	tables, err := p.routeTables(ctx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		for _, entry := range table.Routes {
			route, err := netip.ParsePrefix(aws.ToString(entry.DestinationCidrBlock))
			if err != nil || len(routes) > 0 && !slices.Contains(routes, route) || !pointsAt(table, route, machine) {
				continue
			}
			_, err = p.api.ec2.DeleteRoute(ctx, &ec2.DeleteRouteInput{RouteTableId: table.RouteTableId, DestinationCidrBlock: new(route.String())})
			if err != nil && codeOf(err) != "InvalidRoute.NotFound" {
				return plain(err)
			}
		}
	}
	return nil
}

func (p *Provider) routeTables(ctx context.Context, filters ...types.Filter) ([]types.RouteTable, error) {
	pages := ec2.NewDescribeRouteTablesPaginator(p.api.ec2, &ec2.DescribeRouteTablesInput{Filters: filters, MaxResults: new(int32(100))})
	return all(ctx, pages, func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
}

// pointsAt goes by the interface, which a route still names when its instance is gone.
func pointsAt(table types.RouteTable, destination netip.Prefix, machine events.Machine) bool {
	return slices.ContainsFunc(table.Routes, func(route types.Route) bool {
		return aws.ToString(route.DestinationCidrBlock) == destination.String() && route.NetworkInterfaceId != nil &&
			*route.NetworkInterfaceId == machine.Interface
	})
}

// tablesOf picks, among a VPC's tables, those of some subnets. A subnet with none
// of its own has the main one.
func tablesOf(tables []types.RouteTable, subnets []string) []types.RouteTable {
	find := func(matches func(types.RouteTableAssociation) bool) int {
		return slices.IndexFunc(tables, func(table types.RouteTable) bool { return slices.ContainsFunc(table.Associations, matches) })
	}
	var picked []types.RouteTable
	seen := map[int]bool{-1: true}
	for _, subnet := range subnets {
		at := find(func(a types.RouteTableAssociation) bool { return aws.ToString(a.SubnetId) == subnet })
		if at < 0 {
			at = find(func(a types.RouteTableAssociation) bool { return aws.ToBool(a.Main) })
		}
		if !seen[at] {
			seen[at], picked = true, append(picked, tables[at])
		}
	}
	return picked
}
