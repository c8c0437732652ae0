package kubelet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// maxExpandedBytes is more than Linux passes to a program. Without a limit, a few
// variables that each name the last one twice would fill any memory.
const maxExpandedBytes = 8 << 20

var errTooLarge = fmt.Errorf("variables and $(VAR) references in env, command and args expand to more than %d MiB", maxExpandedBytes>>20)

// Variables are environment variables. Each stays where it was first set, with
// its last value.
type Variables struct {
	names  []string
	values map[string]string
}

func (v *Variables) set(name, value string) {
	if v.values == nil {
		v.values = map[string]string{}
	}
	if _, known := v.values[name]; !known {
		v.names = append(v.names, name)
	}
	v.values[name] = value
}

// Variables gives a container's own: envFrom, then env, where a $(VAR) sees what
// came before it. No error holds a value.
func (f Facts) Variables(c corev1.Container) (Variables, error) {
	own := Variables{values: map[string]string{}}
	e := expander{values: own.values}
	for _, source := range c.EnvFrom {
		var from object
		if ref := source.SecretRef; ref != nil {
			from = f.secret(ref.Name, ref.Optional)
		} else {
			from = f.configMap(source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
		}
		if err := from.check(); err != nil {
			return Variables{}, err
		}
		for _, key := range slices.Sorted(maps.Keys(from.Data)) {
			e.grown += len(source.Prefix) + len(key) + len(from.Data[key])
			if e.grown > maxExpandedBytes {
				return Variables{}, errTooLarge
			}
			own.set(source.Prefix+key, string(from.Data[key]))
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			own.set(variable.Name, e.expand(variable.Value))
		} else if value, found, err := f.valueFrom(variable.ValueFrom, c.Name); err != nil {
			return Variables{}, err
		} else if found {
			own.set(variable.Name, value)
			e.grown += len(value)
		}
		if e.grown > maxExpandedBytes {
			return Variables{}, errTooLarge
		}
	}
	for _, name := range own.names {
		if value := own.values[name]; strings.Contains(value, "\x00") || !utf8.ValidString(value) {
			return Variables{}, fmt.Errorf("the value of the variable %s is not UTF-8 text without NUL; mount it as a file", name)
		}
	}
	return own, nil
}

func (f Facts) valueFrom(source *corev1.EnvVarSource, container string) (value string, found bool, err error) {
	var from object
	var key string
	switch secret, configMap := source.SecretKeyRef, source.ConfigMapKeyRef; {
	case secret != nil:
		from, key = f.secret(secret.Name, secret.Optional), secret.Key
	case configMap != nil:
		from, key = f.configMap(configMap.Name, configMap.Optional), configMap.Key
	default:
		value, err = f.downward(source.FieldRef, source.ResourceFieldRef, container)
		return value, true, err
	}
	data, found := from.Data[key]
	if !found {
		return "", false, from.lacks(key)
	}
	return string(data), true, nil
}

// SubPath is the part of its volume that a mount shows. Unlike anywhere else, a
// variable that subPathExpr names must have a value.
func (v Variables) SubPath(mount corev1.VolumeMount) (string, error) {
	e := expander{values: v.values}
	path := mount.SubPath + e.expand(mount.SubPathExpr)
	switch {
	case len(e.blank) > 0:
		return "", fmt.Errorf("the subPathExpr of volumeMount %q: missing value for %s", mount.Name, strings.Join(e.blank, ", "))
	case e.grown > maxExpandedBytes:
		return "", errTooLarge
	case strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), ".."):
		return "", fmt.Errorf("the subPath of volumeMount %q must be a relative path, and must not contain '..'", mount.Name)
	}
	return path, nil
}

type expander struct {
	values map[string]string
	grown  int
	// blank has the names that were asked for, and are unknown or empty.
	blank []string
}

func (e *expander) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = e.expand(text)
	}
	return expanded
}

// expand replaces $(NAME) where NAME is known, and $$ with $.
func (e *expander) expand(text string) string {
	var out strings.Builder
	closable := true
	for e.grown <= maxExpandedBytes {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			break
		}
		if closable && strings.HasPrefix(after, "(") {
			var name, rest string
			if name, rest, closable = strings.Cut(after[1:], ")"); closable {
				out.WriteString(e.valueOf(name))
				text = rest
				continue
			}
		}
		out.WriteByte('$')
		text = strings.TrimPrefix(after, "$")
	}
	return out.String()
}

func (e *expander) valueOf(name string) string {
	value, known := e.values[name]
	if value == "" {
		e.blank = append(e.blank, name)
	}
	if !known {
		return "$(" + name + ")"
	}
	e.grown += len(value)
	return value
}
