package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/internal/kube/fieldset"
)

// An object is a pointer to a Kubernetes type.
type object[T any] interface {
	*T
	metav1.Object
}

func list[T any, P object[T]](ctx context.Context, c *Client, subject string, selection Selection) ([]P, error) {
	return joinPages(listPages(ctx, c, subject, selection, func() P { return new(T) }))
}

func joinPages[O metav1.Object](pages iter.Seq2[[]O, error]) (all []O, _ error) {
	for items, err := range pages {
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

// listPages asks for the next page before it decodes one, so that the controller and the client work at the same time.
func listPages[O metav1.Object](
	ctx context.Context, c *Client, subject string, selection Selection, newObject func() O,
) iter.Seq2[[]O, error] {
	return iterate(func(emit func([]O) error) error {
		selector, err := fieldset.Parse(selection.FieldSelector, newObject())
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		query := commands.List{Namespace: selection.Namespace, LabelSelector: selection.LabelSelector}
		for await := c.askForPage(ctx, subject, query); await != nil; {
			next, err := await()
			if err != nil {
				return err
			}
			await, query.Continue = nil, next.Metadata.Continue
			if query.Continue != "" {
				await = c.askForPage(ctx, subject, query)
			}
			items := make([]O, 0, len(next.Items))
			for _, text := range next.Items {
				item := newObject()
				if err := jsonv2.Unmarshal(text, item); err != nil {
					return err
				}
				if selector.Matches(fieldset.Of(item)) {
					items = append(items, item)
				}
			}
			if err := emit(items); err != nil {
				return err
			}
		}
		return nil
	})
}

type page struct {
	Metadata struct {
		Continue string `json:"continue"`
	} `json:"metadata"`
	Items []jsontext.Value `json:"items"`
}

// askForPage returns at once, with a function that waits for the answer.
func (c *Client) askForPage(ctx context.Context, subject string, query commands.List) func() (page, error) {
	var body []byte
	failure := make(chan error, 1)
	go func() {
		data, err := json.Marshal(query)
		if err == nil {
			body, err = c.exchange(ctx, 0, &nats.Msg{Subject: subject, Data: data})
		}
		failure <- err
	}()
	return func() (next page, _ error) {
		if err := <-failure; err != nil {
			return next, err
		}
		if err := jsonv2.Unmarshal(body, &next); err != nil {
			return next, fmt.Errorf("read the answer to %s: %w", subject, err)
		}
		return next, nil
	}
}
