// Command dist builds what is shipped, from the checkout in which it runs. The same
// source, version and Go release give the same bytes.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
)

func main() {
	var r release
	flag.StringVar(&r.version, "version", "dev", "the version, which is also the image's tag")
	flag.StringVar(&r.out, "o", "dist", "the directory")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64",
		"the platforms; an archive has EC2 cells' programs only for those of Linux among them")
	flag.Parse()
	for name := range strings.SplitSeq(*platforms, ",") {
		system, architecture, _ := strings.Cut(name, "/")
		r.platforms = append(r.platforms, platform{system, architecture})
	}
	if err := r.make(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
