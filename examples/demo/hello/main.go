// Command hello runs inside the demo's container, and says what it sees there.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
)

func main() {
	hostname, err := os.Hostname()
	if err != nil {
		log.Fatal(err)
	}
	entries, err := os.ReadDir("/")
	if err != nil {
		log.Fatal(err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	fmt.Println(os.Getenv("GREETING"))
	fmt.Printf("I am process %d on the host %q.\n", os.Getpid(), hostname)
	fmt.Printf("My root directory holds: %s\n", strings.Join(names, " "))
}
