package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

type topOptions struct {
	target
	sortBy                string
	containers, noHeaders bool
}

func newTop(globals *Globals) *cobra.Command {
	var o topOptions
	cmd := &cobra.Command{
		Use:   "top (pods|nodes) [NAME]",
		Short: "Show what running pods, or nodes, use of CPU and memory",
		Example: `  cellactor top pods
  cellactor top pods -A --containers --sort-by memory
  cellactor top nodes`,
		ValidArgsFunction: completeTarget(globals, &o.target, "pods", "nodes"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := o.parse(cmd, args); {
			case err != nil:
				return err
			case o.kind != events.KindPod && o.kind != events.KindNode || len(o.names) > 1:
				return usageError(cmd, "top takes pods or nodes, and at most one name")
			case o.kind == events.KindNode && o.containers:
				return usageError(cmd, "--containers is for pods")
			case !slices.Contains([]string{"", "cpu", "memory"}, o.sortBy):
				return usageError(cmd, "--sort-by is cpu or memory, not %q", o.sortBy)
			}
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			selection := o.selection()
			for _, named := range o.named() {
				if _, err := getObject(cmd.Context(), c, o.kind, named); err != nil {
					return err
				}
				selection.FieldSelector = "metadata.name=" + named.Name
			}
			if o.kind == events.KindNode {
				return o.topNodes(cmd, c, selection)
			}
			pods, err := c.TopPods(cmd.Context(), selection)
			if err != nil {
				return err
			}
			if len(pods) == 0 && len(o.names) > 0 {
				return fmt.Errorf("pod %q is not running", o.names[0])
			}
			return o.print(cmd, pods)
		},
	}
	flags := cmd.Flags()
	addNamespaceFlag(cmd, &o.namespaceFlag)
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	flags.StringVarP(&o.selector, "selector", "l", "", "a label selector, such as app=web")
	flags.StringVar(&o.sortBy, "sort-by", "", "put the greatest use of cpu or of memory first")
	flags.BoolVar(&o.containers, "containers", false, "show each container")
	flags.BoolVar(&o.noHeaders, "no-headers", false, "leave out the table's header")
	return cmd
}

type usageRow struct {
	names []string
	usage corev1.ResourceList
}

func (o *topOptions) rowsOf(pod *commands.PodMetrics) (rows []usageRow) {
	total := corev1.ResourceList{}
	for _, container := range pod.Containers {
		rows = append(rows, usageRow{[]string{pod.Namespace, pod.Name, container.Name}, container.Usage})
		for name, amount := range container.Usage {
			amount.Add(total[name])
			total[name] = amount
		}
	}
	if o.containers {
		return rows
	}
	return []usageRow{{[]string{pod.Namespace, pod.Name}, total}}
}

func (o *topOptions) sort(rows []usageRow) {
	slices.SortStableFunc(rows, func(a, b usageRow) int {
		amount := b.usage[corev1.ResourceName(o.sortBy)]
		return amount.Cmp(a.usage[corev1.ResourceName(o.sortBy)])
	})
}

func (o *topOptions) topNodes(cmd *cobra.Command, c *client.Client, selection client.Selection) error {
	nodes, err := c.TopNodes(cmd.Context(), selection)
	if err != nil {
		return err
	}
	if len(nodes) == 0 && len(o.names) > 0 {
		return fmt.Errorf("node %q is not ready", o.names[0])
	}
	percent := func(used, of int64) string {
		if of == 0 {
			return "<unknown>"
		}
		return fmt.Sprintf("%d%%", used*100/of)
	}
	var rows []usageRow
	var failures []error
	for _, node := range nodes {
		if node.Error != "" {
			failures = append(failures, fmt.Errorf("node %q cannot be measured: %s", node.Name, node.Error))
			continue
		}
		cpu, memory := node.Usage.Cpu().MilliValue(), node.Usage.Memory().Value()
		rows = append(rows, usageRow{[]string{
			node.Name, fmt.Sprintf("%dm", cpu), percent(cpu, node.Capacity.Cpu().MilliValue()),
			fmt.Sprintf("%dMi", memory>>20), percent(memory, node.Capacity.Memory().Value()),
		}, node.Usage})
	}
	o.sort(rows)
	lines := [][]string{{"NAME", "CPU(cores)", "CPU(%)", "MEMORY(bytes)", "MEMORY(%)"}}
	for _, row := range rows {
		lines = append(lines, row.names)
	}
	return o.finish(cmd, lines, len(nodes), failures)
}

func (o *topOptions) print(cmd *cobra.Command, pods []*commands.PodMetrics) error {
	var rows []usageRow
	var failures []error
	for _, pod := range pods {
		if pod.Error != "" {
			failures = append(failures, fmt.Errorf("pod %q cannot be measured: %s", pod.Name, pod.Error))
		} else {
			rows = append(rows, o.rowsOf(pod)...)
		}
	}
	o.sort(rows)
	lines := [][]string{{"NAMESPACE", "NAME", "CPU(cores)", "MEMORY(bytes)"}}
	if o.containers {
		lines[0] = slices.Insert(lines[0], 1, "POD")
	}
	for _, row := range rows {
		lines = append(lines, append(row.names, fmt.Sprintf("%dm", row.usage.Cpu().MilliValue()),
			fmt.Sprintf("%dMi", row.usage.Memory().Value()>>20)))
	}
	for i := range lines {
		if !o.allNamespaces {
			lines[i] = lines[i][1:]
		}
	}
	return o.finish(cmd, lines, len(pods), failures)
}

// finish prints a header and its rows.
func (o *topOptions) finish(cmd *cobra.Command, lines [][]string, found int, failures []error) error {
	if o.noHeaders || len(lines) == 1 {
		lines = lines[1:]
	}
	if found == 0 {
		o.noteNothingFound(cmd.ErrOrStderr())
	}
	if err := (&table{out: cmd.OutOrStdout()}).print(lines...); err != nil {
		return err
	}
	return report(cmd.ErrOrStderr(), failures)
}
