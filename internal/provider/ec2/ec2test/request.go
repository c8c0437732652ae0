package ec2test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// A request is a call as its action reads it.
type request struct {
	Call
	service, accessKey string
	// branches has every name, and every start of a name that ends before a dot.
	branches map[string]bool
}

// parseRequest learns the service from the signature's scope. It does not check the signature.
func parseRequest(from *http.Request) (r request, err error) {
	_, credential, _ := strings.Cut(from.Header.Get("Authorization"), "Credential=")
	scope := strings.Split(credential, "/")
	if len(scope) < 5 || from.Body == nil {
		return r, refuse("MissingAuthenticationToken", "Request is missing Authentication Token")
	}
	r.accessKey, r.Region, r.service = scope[0], scope[2], scope[3]
	body, err := io.ReadAll(from.Body)
	if err != nil {
		return r, err
	}
	_, action, isJSON := strings.Cut(from.Header.Get("X-Amz-Target"), ".")
	if isJSON {
		r.Parameters = url.Values{}
		flatten(r.Parameters, "", body)
	} else {
		if r.Parameters, err = url.ParseQuery(string(body)); err != nil {
			return r, refuse("MalformedQueryString", "%v", err)
		}
		action = r.get("Action")
		r.Parameters.Del("Action")
		r.Parameters.Del("Version")
	}
	r.Action, r.branches = r.service+":"+action, map[string]bool{}
	for name := range r.Parameters {
		for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '.') {
			r.branches[name[:end]] = true
		}
	}
	return r, nil
}

// flatten names JSON's values as the query protocol would.
func flatten(into url.Values, name string, value json.RawMessage) {
	var (
		text   string
		object map[string]json.RawMessage
		list   []json.RawMessage
	)
	switch {
	case json.Unmarshal(value, &text) == nil:
		into.Set(name, text)
	case json.Unmarshal(value, &object) == nil:
		for key, member := range object {
			flatten(into, strings.TrimPrefix(name+"."+key, "."), member)
		}
	case json.Unmarshal(value, &list) == nil:
		for n, member := range list {
			flatten(into, fmt.Sprintf("%s.%d", name, n+1), member)
		}
	default:
		into.Set(name, string(value))
	}
}

func (r request) has(name string) bool            { return r.branches[name] }
func (r request) get(name string) string          { return r.Parameters.Get(name) }
func (r request) or(name, fallback string) string { return cmp.Or(r.get(name), fallback) }
func (r request) list(name string) []string       { return convert(r.members(name), r.get) }

func (r request) flag(name string, fallback bool) bool {
	return r.or(name, strconv.FormatBool(fallback)) == "true"
}

// number is 0 for what is no number.
func (r request) number(name string, fallback int) int {
	n, _ := strconv.Atoi(r.or(name, strconv.Itoa(fallback)))
	return n
}

// members gives the names of a list's members: name.1, name.2 and so on.
func (r request) members(name string) (names []string) {
	for {
		member := name + "." + strconv.Itoa(len(names)+1)
		if !r.has(member) {
			return names
		}
		names = append(names, member)
	}
}

// choice gives a parameter that must be one of those allowed.
func (r request) choice(name, fallback string, allowed ...string) (string, error) {
	value := r.or(name, fallback)
	if value != fallback && !among(allowed, value) {
		return "", invalidValue(name, value)
	}
	return value, nil
}
