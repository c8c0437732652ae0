package election

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
)

// NewClaim names this start of this controller.
func NewClaim(site map[string]string) Claim {
	hostname, _ := os.Hostname() // It is only for people to read.
	return Claim{Holder: fmt.Sprintf("%s/%d/%s", hostname, os.Getpid(), rand.Text()[:6]), Site: site}
}

// Fingerprint lets a Site compare secrets without holding them.
func Fingerprint(secret []byte) string {
	sum := sha256.Sum256(append([]byte("cellactor site "), bytes.TrimSpace(secret)...))
	return hex.EncodeToString(sum[:8])
}

// StandBy returns once this controller has the lease. It fails if the active controller has another Site.
func (l *Lease) StandBy(ctx context.Context, log *slog.Logger) error {
	return l.Acquire(ctx, func(active Claim) error {
		for _, what := range slices.Sorted(maps.Keys(l.own.Site)) {
			if theirs, has := active.Site[what]; has && theirs != l.own.Site[what] {
				return fmt.Errorf("this controller cannot stand in for %s, which has another %s: %s, not %s",
					active.Holder, what, theirs, l.own.Site[what])
			}
		}
		log.Info("standing by", "active", active.Holder)
		return nil
	})
}
