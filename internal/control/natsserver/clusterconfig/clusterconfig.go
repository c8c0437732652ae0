// Package clusterconfig writes what stock NATS servers and their controllers need to form a cluster.
package clusterconfig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/nats-io/nkeys"

	"github.com/cellactor/cellactor/internal/api/agentrpc"
	"github.com/cellactor/cellactor/internal/api/auth/keys"
	"github.com/cellactor/cellactor/internal/control/natsserver"
	"github.com/cellactor/cellactor/internal/control/vault"
	"github.com/cellactor/cellactor/internal/system/datadir"
	"github.com/cellactor/cellactor/internal/system/durable"
)

//go:embed nats.conf.tmpl
var serverTemplate string

// routePortOffset makes 6222 of 4222, as NATS has it.
const routePortOffset = 2000

// Options describe a cluster.
type Options struct {
	// Dir has its keys, or gets them.
	Dir datadir.Dir
	// Servers is where clients and the other servers reach each, with commas.
	Servers string
	// Out must be absent or empty.
	Out string
	// InstallDir and StoreDir, if set, are where each server's files and its store will be. Else both are in Out.
	InstallDir, StoreDir string
	// StoreBytes may be 0, for the server's own limit.
	StoreBytes int64
}

// Keys reads those that a cluster's configuration names, and makes any that are missing.
func Keys(dir datadir.Dir) (k natsserver.Keys, err error) {
	var errs [4]error
	var admin nkeys.KeyPair
	admin, errs[0] = keys.User(dir.AdminKey())
	k.Controller, errs[1] = keys.User(dir.ControllerKey())
	k.System, errs[2] = keys.User(dir.SystemKey())
	k.Issuer, errs[3] = keys.Account(dir.IssuerKey())
	if err := errors.Join(errs[:]...); err != nil {
		return k, err
	}
	k.Admin, err = admin.PublicKey()
	return k, err
}

// Write makes a directory nats-N for each server, and a data directory "controller". It gives the cluster's URL.
func Write(o Options) (url string, err error) {
	if url, err = agentrpc.ControllerURL(o.Servers); err != nil {
		return "", fmt.Errorf("--servers: %w", err)
	}
	servers, err := parse(url)
	if err != nil {
		return "", fmt.Errorf("--servers: %w", err)
	}
	if o.Out, err = filepath.Abs(o.Out); err != nil {
		return "", err
	}
	if entries, _ := os.ReadDir(o.Out); len(entries) > 0 {
		return "", fmt.Errorf("%s is not empty; pass another --out", o.Out)
	}
	files, err := o.files(url, servers)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(o.Out, name)
		if err == nil {
			err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), durable.WriteFile(path, files[name]))
		}
	}
	return url, err
}

type address struct {
	host string
	port int
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }
func (a address) route() address { return address{a.host, a.port + routePortOffset} }

// listen is on every address for a name, which may be that of a load balancer or a NAT.
func (a address) listen() string {
	if net.ParseIP(a.host) == nil && a.host != "localhost" {
		a.host = "0.0.0.0"
	}
	return a.String()
}

func parse(url string) (servers []address, err error) {
	var taken []address
	for one := range strings.SplitSeq(url, ",") {
		host, port, _ := net.SplitHostPort(strings.TrimPrefix(one, "tls://")) // It has been checked.
		a := address{host: host}
		a.port, _ = strconv.Atoi(port)
		switch {
		case a.route().port > math.MaxUint16:
			return nil, fmt.Errorf("%s leaves no room for its route's port, which is %d higher", a, routePortOffset)
		case slices.Contains(taken, a) || slices.Contains(taken, a.route()):
			return nil, fmt.Errorf("%s, or its route's port %d, is another server's", a, a.route().port)
		}
		servers, taken = append(servers, a), append(taken, a, a.route())
	}
	if len(servers) != natsserver.Replicas {
		return nil, fmt.Errorf("a cluster has %d servers, and this names %d", natsserver.Replicas, len(servers))
	}
	return servers, nil
}

func (o Options) files(url string, servers []address) (map[string][]byte, error) {
	if err := os.MkdirAll(o.Dir.Keys(), 0o700); err != nil {
		return nil, err
	}
	k, keysErr := Keys(o.Dir)
	clients, clientsErr := keys.LoadAuthority(o.Dir.AuthorityKey())
	routes, routesErr := keys.LoadAuthority(o.Dir.RoutesKey())
	_, joinErr := keys.Join(o.Dir.JoinKey())
	if err := errors.Join(keysErr, clientsErr, routesErr, joinErr, o.makeSecretsKey()); err != nil {
		return nil, err
	}
	accounts, err := k.Accounts()
	errs, copied := []error{err}, datadir.Dir("controller")
	files := map[string][]byte{copied.CA(): clients.PEM(), copied.Servers(): []byte(url + "\n"), copied.URL(): []byte(url + "\n")}
	add := func(name string) func([]byte, error) {
		return func(content []byte, err error) { files[name], errs = content, append(errs, err) }
	}
	entries, err := os.ReadDir(o.Dir.Keys())
	for _, key := range entries {
		add(filepath.Join(copied.Keys(), key.Name()))(os.ReadFile(filepath.Join(o.Dir.Keys(), key.Name())))
	}
	for i, a := range servers {
		name := fmt.Sprint("nats-", i+1)
		add(name + "/server.pem")(issue(clients, a.host, keys.ControllerName))
		add(name + "/route.pem")(issue(routes, a.host))
		add(name+"/routes-ca.pem")(routes.PEM(), nil)
		add(name + "/nats.conf")(o.configuration(name, a, servers, accounts))
	}
	return files, errors.Join(append(errs, err)...)
}

// makeSecretsKey leaves a log that has been used alone, whose key is elsewhere if it is not here.
func (o Options) makeSecretsKey() error {
	if _, err := os.Stat(o.Dir.Seen()); err == nil {
		return nil
	}
	_, err := durable.ReadOrCreate(o.Dir.SecretsKey(), vault.NewKey)
	return err
}

func issue(authority keys.Authority, hosts ...string) ([]byte, error) {
	pair, err := authority.Issue(hosts...)
	if err != nil {
		return nil, err
	}
	return keys.PairPEM(pair)
}

func (o Options) configuration(name string, own address, servers []address, accounts string) ([]byte, error) {
	dir := cmp.Or(o.InstallDir, filepath.Join(o.Out, name))
	settings := struct {
		Name, Dir, Store, Listen, Address, RouteListen, RouteAddress, Accounts string
		Routes                                                                 []string
		MaxPayload, StoreBytes                                                 int64
	}{
		Name: name, Dir: dir, Store: cmp.Or(o.StoreDir, filepath.Join(dir, "store")), Accounts: accounts,
		MaxPayload: natsserver.MaxPayload, StoreBytes: o.StoreBytes,
		Listen: own.listen(), Address: own.String(), RouteListen: own.route().listen(), RouteAddress: own.route().String(),
	}
	both := settings.Dir + settings.Store
	if !filepath.IsAbs(settings.Dir) || !filepath.IsAbs(settings.Store) || strings.ContainsFunc(both, unicode.IsControl) {
		return nil, errors.New("a server's directories must be absolute paths, of plain text")
	}
	for _, a := range servers {
		settings.Routes = append(settings.Routes, "tls://"+a.route().String())
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	quote := func(text string) string { return `"` + escape.Replace(text) + `"` }
	functions := template.FuncMap{"quote": quote, "path": func(file string) string { return quote(filepath.Join(dir, file)) }}
	var text bytes.Buffer
	err := template.Must(template.New("nats.conf").Funcs(functions).Parse(serverTemplate)).Execute(&text, settings)
	return text.Bytes(), err
}

// Dial reaches a cluster with the keys that Write has put in a data directory.
func Dial(ctx context.Context, dir datadir.Dir, servers string, log *slog.Logger) (_ *natsserver.Bus, adminKey string, err error) {
	if _, err := os.Stat(dir.ControllerKey()); err != nil {
		return nil, "", fmt.Errorf("%s has no keys for a NATS cluster; "+
			"pass the directory \"controller\" that cluster-config has written as --data-dir", dir)
	}
	known, err := Keys(dir)
	if err != nil {
		return nil, "", err
	}
	authority, err := keys.LoadAuthority(dir.AuthorityKey())
	if err != nil {
		return nil, "", err
	}
	verify := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: keys.ControllerName, MinVersion: tls.VersionTLS12}
	verify.RootCAs.AppendCertsFromPEM(authority.PEM())
	bus, err := natsserver.Dial(ctx, natsserver.ClusterOptions{URL: servers, TLS: verify, Keys: known, Log: log})
	return bus, known.Admin, err
}
