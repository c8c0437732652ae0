// Command cellactor is the controller, the agent and the command line.
package main

import (
	"os"

	"github.com/cellactor/cellactor/internal/cli"
	"github.com/cellactor/cellactor/internal/program"
)

func main() {
	os.Exit(cli.Main(program.Version(), newUp, newDown, newAgent, newDoctor, newImage, newRestore, newClusterConfig))
}
