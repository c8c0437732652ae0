package gateway

import (
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/auth/access"
)

// mayAsk lets a confined user leave out the namespace, which then stands for all of theirs.
func (c command) mayAsk(scope commands.Scope) error {
	if scope.Namespace == "" {
		return nil
	}
	return access.CheckNamespace(c.user, scope.Namespace)
}

func (u *Users) listRuns(c command, query commands.RunQuery) ([]byte, error) {
	if err := c.mayAsk(query.Scope); err != nil {
		return nil, err
	}
	return encodeResult(u.Indexer.Runs(c.ctx, query, c.user.Namespaces))
}

func (u *Users) getCost(c command, query commands.CostQuery) ([]byte, error) {
	if err := c.mayAsk(query.Scope); err != nil {
		return nil, err
	}
	return encodeResult(u.Indexer.Cost(c.ctx, query, c.user.Namespaces))
}

// findCommits and getCommits let a confined user read what the stream would show them.
func (u *Users) findCommits(c command, query commands.CommitQuery) ([]byte, error) {
	if err := access.CheckNamespace(c.user, query.Namespace); err != nil {
		return nil, err
	}
	return encodeResult(u.Indexer.Find(c.ctx, query))
}

func (u *Users) getCommits(c command, query commands.Sequences) ([]byte, error) {
	return encodeResult(u.Indexer.Commits(c.ctx, query, func(key events.Key) error {
		if access.CheckNamespace(c.user, key.Namespace) != nil {
			return access.CheckNamespace(c.user, "") // The refusal must not say whose commit it is.
		}
		return nil
	}))
}
