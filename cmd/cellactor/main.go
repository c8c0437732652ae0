// Command cellactor is the controller, the agent and the command line.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/program"
)

// ownCommands need more than a client, which is all that package cli has.
var ownCommands = []func(*cli.Globals) *cobra.Command{newUp, newDown, newAgent, newDoctor, newImage, newRestore, newClusterConfig}

func main() {
	os.Exit(cli.Main(program.Version(), ownCommands...))
}
