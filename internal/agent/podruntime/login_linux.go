package podruntime

import (
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/agent/podruntime/image"
	"github.com/cellactor/cellactor/internal/api/workload"
)

// getImage turns to the cloud's logins if the request has none of its own.
func (r *Runtime) getImage(ctx context.Context, claim events.Claim, request image.Request) (image.Image, error) {
	if cloud := r.options.CloudLogins; cloud != nil && len(request.Logins) == 0 {
		if claim == (events.Claim{}) {
			claim.Node = cloud.Node
		}
		request.Lender = func(ctx context.Context, host string) ([]authn.Basic, error) { return r.borrowLogin(ctx, claim, host) }
	}
	return r.images.Get(ctx, request)
}

func (r *Runtime) borrowLogin(ctx context.Context, claim events.Claim, host string) ([]authn.Basic, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.CloudLogins.Timeout)
	defer cancel()
	switch values, err := r.options.Observer.Values(ctx, claim, events.Key{Kind: workload.KindRegistry, Name: host}, 0); {
	case err != nil:
		return nil, image.ErrNoAnswer
	case values.Found:
		user, password := values.Data[corev1.BasicAuthUsernameKey], values.Data[corev1.BasicAuthPasswordKey]
		return []authn.Basic{{Username: string(user), Password: string(password)}}, nil
	case values.Problem != "":
		return nil, errors.New(values.Problem)
	}
	return nil, nil
}
