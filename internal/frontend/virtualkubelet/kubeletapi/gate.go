package kubeletapi

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	certutil "k8s.io/client-go/util/cert"
)

// How long the cluster's answers are cached.
const (
	yesHolds = time.Minute
	noHolds  = 5 * time.Second
)

const maxRemembered = 1024

// A permission is a verb on a subresource of the node.
type permission struct{ verb, subresource string }

// A gate asks the cluster who a caller is, and what they may do.
type gate struct {
	Options
	answers *utilcache.LRUExpireCache
}

func newGate(o Options) *gate { return &gate{o, utilcache.NewLRUExpireCache(maxRemembered)} }

func (g *gate) guard(needs permission, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		allowed := false
		user, err := g.identify(request)
		if err == nil && user != nil {
			allowed, err = g.allows(request.Context(), user, needs)
		}
		switch {
		case err != nil:
			g.Log.Warn("a caller cannot be checked", "error", err)
			http.Error(w, "the cluster cannot be asked about the caller", http.StatusServiceUnavailable)
		case user == nil:
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
		case !allowed:
			http.Error(w, fmt.Sprintf("Forbidden: %s may not %s nodes/%s", user.Username, needs.verb, needs.subresource), http.StatusForbidden)
		default:
			next(w, request)
		}
	}
}

// identify gives nil for a caller whom nothing vouches for.
func (g *gate) identify(request *http.Request) (*authenticationv1.UserInfo, error) {
	if chain := request.TLS.PeerCertificates; len(chain) > 0 {
		if user, err := g.byCertificate(request.Context(), chain); user != nil || err != nil {
			return user, err
		}
	}
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "bearer") || token == "" {
		return nil, nil
	}
	return remember(g, sha256.Sum256([]byte(token)), func() (*authenticationv1.UserInfo, error) {
		review, err := g.Cluster.AuthenticationV1().TokenReviews().Create(request.Context(),
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		if err != nil || !review.Status.Authenticated {
			return nil, err
		}
		return &review.Status.User, nil
	})
}

func (g *gate) byCertificate(ctx context.Context, chain []*x509.Certificate) (*authenticationv1.UserInfo, error) {
	roots, err := g.clientCAs(ctx)
	if err != nil {
		return nil, err
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	subject := chain[0].Subject
	if verified, _ := chain[0].Verify(options); len(verified) == 0 || subject.CommonName == "" {
		return nil, nil
	}
	return &authenticationv1.UserInfo{
		Username: subject.CommonName, Groups: append(slices.Clone(subject.Organization), "system:authenticated"),
	}, nil
}

// clientCAs never gives a nil pool, which would mean the system's roots. The pool is empty in a cluster that has only tokens.
func (g *gate) clientCAs(ctx context.Context) (*x509.CertPool, error) {
	return remember(g, "client CA", func() (*x509.CertPool, error) {
		if g.ClientCA != "" {
			return certutil.NewPool(g.ClientCA)
		}
		published, err := g.Cluster.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx,
			"extension-apiserver-authentication", metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("read the cluster's client CA, for want of --client-ca-file: %w", err)
		}
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM([]byte(published.Data["client-ca-file"]))
		return pool, nil
	})
}

func (g *gate) allows(ctx context.Context, user *authenticationv1.UserInfo, needs permission) (bool, error) {
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: needs.verb, Version: "v1", Resource: "nodes", Subresource: needs.subresource, Name: g.Node,
		},
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	key, err := json.Marshal(question)
	if err != nil {
		return false, err
	}
	return remember(g, string(key), func() (bool, error) {
		review, err := g.Cluster.AuthorizationV1().SubjectAccessReviews().Create(ctx,
			&authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}

// remember caches an answer, but not an error. The zero answer counts as a no.
func remember[K, A comparable](g *gate, question K, ask func() (A, error)) (A, error) {
	if answer, known := g.answers.Get(question); known {
		return answer.(A), nil
	}
	var no A
	answer, err := ask()
	switch {
	case err != nil:
	case answer == no:
		g.answers.Add(question, answer, noHolds)
	default:
		g.answers.Add(question, answer, yesHolds)
	}
	return answer, err
}
