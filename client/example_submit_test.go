package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
)

// This runs a job, waits for its end, and prints what it printed. Run it after
// eval "$(cellactor env)".
func Example_submitAndWait() {
	if err := submitAndWait(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// hello
	// Succeeded with exit code 0
}

func submitAndWait(ctx context.Context) error {
	c, err := client.Connect(client.Config{URL: os.Getenv("NATS_URL"), SeedFile: os.Getenv("NATS_NKEY"), CAFile: os.Getenv("NATS_CA")})
	if err != nil {
		return err
	}
	defer c.Close()

	// The client may repeat this call, but the pod is created only once.
	created, err := c.CreatePod(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "hello-"},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "alpine:3", Command: []string{"echo", "hello"}}},
		},
	}, client.WriteOptions{})
	if err != nil {
		return err
	}
	pod := commands.Get{Namespace: created.Namespace, Name: created.Name, UID: created.UID}

	var last commands.PodState
	for last, err = range c.Track(ctx, pod) {
		if err != nil {
			return err
		}
		if last.Phase == corev1.PodSucceeded || last.Phase == corev1.PodFailed {
			break
		}
	}
	for output, err := range c.Output(ctx, pod, client.OutputOptions{Container: "main"}) {
		if err != nil {
			return err
		}
		os.Stdout.Write(output.Data)
	}
	fmt.Println(last.Phase, "with exit code", last.ExitCodes["main"])
	return nil
}
