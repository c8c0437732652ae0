package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/events"
)

// This reads the log from a saved position, stops, and goes on later without missing
// what happened meanwhile. Run it after eval "$(cellactor env)".
func Example_followTheLog() {
	if err := followTheLog(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// admin applied configmap/default/first
	// admin applied configmap/default/second
}

func followTheLog(ctx context.Context) error {
	c, err := client.Connect(client.Config{URL: os.Getenv("NATS_URL"), SeedFile: os.Getenv("NATS_NKEY"), CAFile: os.Getenv("NATS_CA")})
	if err != nil {
		return err
	}
	defer c.Close()
	size, err := c.LogSize(ctx)
	if err != nil {
		return err
	}
	// A real program stores this together with what it made of each commit, and begins with 0.
	saved := size.Last

	for _, name := range []string{"first", "second"} {
		// This happens while nobody reads.
		if _, err := c.ApplyConfigMap(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, client.WriteOptions{}); err != nil {
			return err
		}
		if saved, err = readUntilApplied(ctx, c, saved); err != nil {
			return err
		}
	}
	return nil
}

func readUntilApplied(ctx context.Context, c *client.Client, saved uint64) (uint64, error) {
	// Follow rides out restarts and lost connections. Whole makes it an error, client.ErrGap,
	// if audit archive has taken away a commit that this reader has yet to see. After a restore
	// the error is client.ErrRewound.
	for commit, err := range c.Log(ctx, client.LogOptions{After: saved, Follow: true, Whole: true}) {
		if err != nil {
			return saved, err
		}
		saved = commit.Seq
		for _, event := range commit.Events {
			if _, applied := event.(events.ValuesApplied); applied {
				fmt.Println(commit.By, "applied", commit.Key())
				return saved, nil
			}
		}
	}
	return saved, nil
}
