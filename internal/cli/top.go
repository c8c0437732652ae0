package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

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
		Use:   "top pods [NAME]",
		Short: "Show what running pods use of CPU and memory",
		Example: `  cellactor top pods
  cellactor top pods -A --containers --sort-by memory`,
		ValidArgsFunction: completeTarget(globals, &o.target, "pods"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := o.parse(cmd, args); {
			case err != nil:
				return err
			case o.kind != events.KindPod || len(o.names) > 1:
				return usageError(cmd, "top takes pods, and at most one name")
			case !slices.Contains([]string{"", "cpu", "memory"}, o.sortBy):
				return usageError(cmd, "--sort-by is cpu or memory, not %q", o.sortBy)
			}
			c, err := globals.Connect(cmd.Context())
			if err != nil {
				return err
			}
			selection := o.selection()
			for _, named := range o.named() {
				if _, err := c.Pod(cmd.Context(), named); err != nil {
					return err
				}
				selection.FieldSelector = "metadata.name=" + named.Name
			}
			pods, err := c.Top(cmd.Context(), selection)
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
	slices.SortStableFunc(rows, func(a, b usageRow) int {
		amount := b.usage[corev1.ResourceName(o.sortBy)]
		return amount.Cmp(a.usage[corev1.ResourceName(o.sortBy)])
	})
	lines := [][]string{{"NAMESPACE", "NAME", "CPU(cores)", "MEMORY(bytes)"}}
	if o.containers {
		lines[0] = slices.Insert(lines[0], 1, "POD")
	}
	for _, row := range rows {
		lines = append(lines, append(row.names, fmt.Sprintf("%dm", row.usage.Cpu().MilliValue()), fmt.Sprintf("%dMi", row.usage.Memory().Value()>>20)))
	}
	for i := range lines {
		if !o.allNamespaces {
			lines[i] = lines[i][1:]
		}
	}
	if o.noHeaders || len(rows) == 0 {
		lines = lines[1:]
	}
	if len(pods) == 0 {
		o.noteNothingFound(cmd.ErrOrStderr())
	}
	if err := (&table{out: cmd.OutOrStdout()}).print(lines...); err != nil {
		return err
	}
	return report(cmd.ErrOrStderr(), failures)
}
