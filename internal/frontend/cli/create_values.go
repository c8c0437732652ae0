package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cellactor/cellactor/client"
	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/kube/manifest"
)

// valuesOptions are the flags that fill a Secret or a ConfigMap. No error repeats what may be a value.
type valuesOptions struct {
	createOptions
	literals, files, envFiles []string
	data                      map[string][]byte
	size                      int
	stdinUsed                 bool
}

func (o *valuesOptions) addSourceFlags(cmd *cobra.Command) {
	o.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&o.literals, "from-literal", nil, "an entry, as `KEY=VALUE`; may be repeated")
	flags.StringSliceVar(&o.files, "from-file", nil, "a file as `[KEY=]PATH`, each file of a directory, or KEY=- for standard input")
	flags.StringSliceVar(&o.envFiles, "from-env-file", nil, "a `FILE` of KEY=VALUE lines")
}

func newCreateSecret(globals *Globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "secret",
		Short:   "Create a Secret",
		Example: "  cellactor create secret generic ci --from-file token=./token.txt",
		RunE:    needSubcommand,
	}
	cmd.AddCommand(newCreateGenericSecret(globals), newCreateRegistrySecret(globals))
	return cmd
}

func newCreateGenericSecret(globals *Globals) *cobra.Command {
	var o valuesOptions
	var secretType string
	cmd := &cobra.Command{
		Use:   "generic NAME [--from-literal KEY=VALUE] [--from-file [KEY=]PATH] [--from-env-file FILE]",
		Short: "Create a Secret from values, files or directories",
		Example: `  cellactor create secret generic ci --from-file token=./token.txt
  cellactor create secret generic ci --from-env-file .env --dry-run=client -o yaml | cellactor apply -f -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			meta, err := o.gather(cmd, args)
			if err != nil {
				return err
			}
			return o.createSecret(cmd, globals, meta, corev1.SecretType(secretType))
		},
	}
	o.addSourceFlags(cmd)
	cmd.Flags().StringVar(&secretType, "type", "", "the Secret's type (default Opaque)")
	return cmd
}

// A registryLogin is one entry of a .dockerconfigjson.
type registryLogin struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Email    string `json:"email,omitempty"`
	Auth     string `json:"auth"`
}

func newCreateRegistrySecret(globals *Globals) *cobra.Command {
	var o valuesOptions
	var login registryLogin
	var server, file string
	cmd := &cobra.Command{
		Use:   "docker-registry NAME (--docker-username USER --docker-password PASSWORD [--docker-server HOST] | --from-file PATH)",
		Short: "Create a Secret with the login for a registry, to name in imagePullSecrets",
		Example: `  cellactor create secret docker-registry pull --docker-server ghcr.io --docker-username me --docker-password "$TOKEN"
  cellactor create secret docker-registry pull --from-file ~/.docker/config.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if file == "" && (login.Username == "" || login.Password == "") {
				return usageError(cmd, "give --docker-username and --docker-password, or --from-file")
			}
			const key = corev1.DockerConfigJsonKey
			if file != "" {
				o.files = []string{key + "=" + strings.TrimPrefix(file, key+"=")}
			} else {
				login.Auth = base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
				config, err := json.Marshal(map[string]map[string]registryLogin{"auths": {server: login}})
				if err != nil {
					return err
				}
				o.literals = []string{key + "=" + string(config)}
			}
			meta, err := o.gather(cmd, args)
			if err != nil {
				return err
			}
			return o.createSecret(cmd, globals, meta, corev1.SecretTypeDockerConfigJson)
		},
	}
	o.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&server, "docker-server", "https://index.docker.io/v1/", "the registry")
	flags.StringVar(&login.Username, "docker-username", "", "the user")
	flags.StringVar(&login.Password, "docker-password", "", "the password or token")
	flags.StringVar(&login.Email, "docker-email", "", "the user's address")
	flags.StringVar(&file, "from-file", "", "the `PATH` of a Docker config.json, or - for standard input")
	for _, other := range []string{"docker-server", "docker-username", "docker-password", "docker-email"} {
		cmd.MarkFlagsMutuallyExclusive("from-file", other)
	}
	return cmd
}

func newCreateConfigMap(globals *Globals) *cobra.Command {
	var o valuesOptions
	cmd := &cobra.Command{
		Use:     "configmap NAME [--from-literal KEY=VALUE] [--from-file [KEY=]PATH] [--from-env-file FILE]",
		Aliases: []string{"cm"},
		Short:   "Create a ConfigMap from values, files or directories",
		Example: "  cellactor create configmap settings --from-literal mode=fast --from-file ./conf",
		RunE: func(cmd *cobra.Command, args []string) error {
			meta, err := o.gather(cmd, args)
			if err != nil {
				return err
			}
			configMap := &corev1.ConfigMap{
				TypeMeta: resourceOf(events.KindConfigMap).Type, ObjectMeta: meta, Data: map[string]string{}, BinaryData: map[string][]byte{},
			}
			for key, value := range o.data {
				if utf8.Valid(value) {
					configMap.Data[key] = string(value)
				} else {
					configMap.BinaryData[key] = value
				}
			}
			return o.create(cmd, globals, events.KindConfigMap, configMap)
		},
	}
	o.addSourceFlags(cmd)
	return cmd
}

// gather reads the entries that the flags name.
func (o *valuesOptions) gather(cmd *cobra.Command, args []string) (metav1.ObjectMeta, error) {
	meta, err := o.meta(cmd, args)
	if err != nil {
		return meta, err
	}
	o.data = map[string][]byte{}
	for i, literal := range o.literals {
		key, value, found := strings.Cut(literal, "=")
		if !found {
			return meta, usageError(cmd, "--from-literal takes KEY=VALUE")
		}
		if err := o.add(key, []byte(value)); err != nil {
			return meta, fmt.Errorf("--from-literal number %d: %w", i+1, err)
		}
	}
	for _, source := range o.files {
		if err := o.addFiles(cmd, source); err != nil {
			return meta, fmt.Errorf("--from-file: %w", oneLine{err})
		}
	}
	for _, path := range o.envFiles {
		if err := o.addEnvFile(cmd, path); err != nil {
			return meta, fmt.Errorf("--from-env-file: %w", oneLine{err})
		}
	}
	return meta, nil
}

func (o *valuesOptions) add(key string, value []byte) error {
	o.size += len(value)
	switch _, twice := o.data[key]; {
	case len(validation.IsConfigMapKey(key)) > 0:
		return errors.New("a key has from 1 to 253 letters, digits, '-', '_' and '.', is not '.', and does not start with '..'")
	case twice:
		return fmt.Errorf("the key %s is given twice", key)
	case o.size > manifest.MaxBytes:
		return fmt.Errorf("the values pass the limit of %s; cellactor upload takes larger files", byteSize(int64(manifest.MaxBytes)))
	}
	o.data[key] = value
	return nil
}

// addFiles takes the regular files of a directory, as kubectl does.
func (o *valuesOptions) addFiles(cmd *cobra.Command, source string) error {
	key, path, named := strings.Cut(source, "=")
	if !named {
		key, path = filepath.Base(source), source
	}
	switch info, err := os.Stat(path); {
	case path == stdinPath && !named:
		return errors.New("standard input needs a key, as in KEY=-")
	case path == stdinPath || err != nil || !info.IsDir():
		return o.addFile(cmd, key, path)
	case named:
		return fmt.Errorf("%s is a directory, whose files are named after themselves", path)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() {
			err = o.addFile(cmd, entry.Name(), path+string(filepath.Separator)+entry.Name())
		}
	}
	return err
}

// read refuses standard input the second time, when it would be empty.
func (o *valuesOptions) read(cmd *cobra.Command, path string) ([]byte, error) {
	if path == stdinPath && o.stdinUsed {
		return nil, errors.New("standard input can be read only once")
	}
	o.stdinUsed = o.stdinUsed || path == stdinPath
	return readManifest(cmd.Context(), cmd.InOrStdin(), path)
}

func (o *valuesOptions) addFile(cmd *cobra.Command, key, path string) error {
	value, err := o.read(cmd, path)
	if err != nil {
		return err
	}
	if err := o.add(key, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// addEnvFile follows kubectl: quotes are part of a value, and a bare KEY takes its value from the environment.
func (o *valuesOptions) addEnvFile(cmd *cobra.Command, path string) error {
	text, err := o.read(cmd, path)
	if err != nil {
		return err
	}
	if len(text) > manifest.MaxFileBytes {
		return fmt.Errorf("%s has more than %s", path, byteSize(int64(manifest.MaxFileBytes)))
	}
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		number++
		line = strings.TrimLeft(strings.TrimRight(line, "\r\n"), " \t")
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		if !found {
			if value, found = os.LookupEnv(key); !found {
				return fmt.Errorf("%s, line %d: it is neither KEY=VALUE nor the name of a variable that is set", path, number)
			}
		}
		if err := o.add(key, []byte(value)); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, number, err)
		}
	}
	return nil
}

func (o *valuesOptions) createSecret(cmd *cobra.Command, globals *Globals, meta metav1.ObjectMeta, secretType corev1.SecretType) error {
	secret := &corev1.Secret{TypeMeta: resourceOf(events.KindSecret).Type, ObjectMeta: meta, Type: secretType, Data: o.data}
	return o.create(cmd, globals, events.KindSecret, secret)
}

// create looks before it applies, so that it does not replace what exists.
func (o *valuesOptions) create(cmd *cobra.Command, globals *Globals, k events.Kind, object metav1.Object) error {
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	inputs, failures := decodeInputs(string(k), text, o.namespaceFlag)
	if len(failures) > 0 {
		return failures[0]
	}
	if o.dry == dryRunClient {
		return announceCreated(cmd, k, object, commands.Reply{}, o.dry, o.format)
	}
	c, err := globals.Connect(cmd.Context())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
	defer cancel()
	objects, sent := objectsOf(c, k), inputs[0].object
	if _, err := objects.Get(ctx, client.TargetOf(sent)); commands.CodeOf(err) != commands.NotFound {
		const advice = "to replace it, add --dry-run=client -o yaml | cellactor apply -f -"
		return cmp.Or(err, fmt.Errorf("%s %q already exists; %s", k, sent.GetName(), advice))
	}
	reply, err := objects.Apply(ctx, sent, client.WriteOptions{DryRun: o.dry == dryRunServer})
	if err != nil {
		return err
	}
	return announceCreated(cmd, k, object, reply, o.dry, o.format)
}
