package image

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
)

const (
	// maxProofs is how many logins an image remembers. Others ask the registry again.
	maxProofs = 64
	// proofRounds makes a password slow to guess from the cache's files.
	proofRounds = 50_000
)

// entitles reports whether a cached image may be used without asking its
// registry: it is loaded or public, or one of the logins has pulled it before.
func (c *Cache) entitles(ctx context.Context, r record, request Request) bool {
	if r.Loaded {
		return true
	}
	r, found := c.lookUp(ctx, r.ID)
	if request.Lender != nil && slices.Contains(r.Proofs, lentProof) {
		return true
	}
	return found && (len(r.Proofs) == 0 || slices.ContainsFunc(request.Logins, func(login authn.Basic) bool {
		return slices.Contains(r.Proofs, proof(r.ID, login))
	}))
}

// proofsAfter gives an image's proofs once a login has pulled it.
func (c *Cache) proofsAfter(ctx context.Context, r record, latest string) []string {
	known, found := c.lookUp(ctx, r.ID)
	if found && len(known.Proofs) == 0 || !found && c.isPublic(ctx, r.ID) {
		return nil
	}
	if slices.Contains(known.Proofs, latest) {
		return known.Proofs
	}
	return append(known.Proofs[max(0, len(known.Proofs)+1-maxProofs):], latest)
}

// isPublic reports false on any failure, which costs at most another pull.
func (c *Cache) isPublic(ctx context.Context, id string) bool {
	named, err := parseName(id)
	if err != nil {
		return false
	}
	from, err := c.origin(ctx, named, authn.Anonymous)
	if err != nil {
		return false
	}
	digest, err := from.head(ctx)
	return err == nil && idOf(named, digest) == id
}

func proof(id string, login authn.Basic) string {
	// It fails only for a length or a salt other than these.
	key, _ := pbkdf2.Key(sha256.New, login.Username+":"+login.Password, []byte(id), proofRounds, sha256.Size)
	return hex.EncodeToString(key)
}
