package events

import "time"

// TokenIssued records a join token. Its secret is not in the log.
type TokenIssued struct {
	ExpiresAt time.Time `json:"expiresAt"`
	// Node, if set, is the only node name that the token is valid for.
	Node string `json:"node,omitempty"`
}

// TokenUsed spends a token on one key.
type TokenUsed struct {
	Node string `json:"node"`
	Key  string `json:"key"`
}

var tokenEvents = []Event{TokenIssued{}, TokenUsed{}}

func (TokenIssued) event() {}
func (TokenUsed) event()   {}
