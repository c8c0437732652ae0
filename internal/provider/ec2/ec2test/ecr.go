package ec2test

import (
	"crypto/rand"
	"encoding/base64"
	"time"
)

// ECRHost is the account's registry. The name is AWS's: reach it only through ServeECR.
const ECRHost = Account + ".dkr.ecr." + Region + ".amazonaws.com"

const registryUser = "AWS"

func (c *Cloud) getAuthorizationToken(r request) (reply, error) {
	password, s := rand.Text(), session{r.Identity, r.Time.Add(12 * time.Hour)}
	c.registryTokens[password] = s
	type authorization struct {
		Token    string `json:"authorizationToken"`
		Expires  int64  `json:"expiresAt"`
		Endpoint string `json:"proxyEndpoint"`
	}
	token := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + password))
	return map[string][]authorization{
		"authorizationData": {{token, s.ends.Unix(), "https://" + Account + ".dkr.ecr." + r.Region + ".amazonaws.com"}},
	}, nil
}

// ECRToken says who was given a token, and whether it is valid now.
func (c *Cloud) ECRToken(user, password string) (identity string, valid bool) {
	defer c.lock()()
	s, given := c.registryTokens[password]
	return s.identity, given && user == registryUser && !s.expired(time.Now())
}

// ExpireECRTokens ends every token given so far.
func (c *Cloud) ExpireECRTokens() {
	defer c.lock()()
	for password, s := range c.registryTokens {
		c.registryTokens[password] = session{s.identity, time.Now()}
	}
}
