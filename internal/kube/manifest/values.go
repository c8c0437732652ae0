package manifest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// Values are a valid Secret or ConfigMap, in a form that both kinds share. No refusal quotes a value.
type Values struct {
	Kind events.Kind
	// Meta has the name, labels and annotations, and the namespace if one was written.
	Meta      metav1.ObjectMeta
	Type      corev1.SecretType
	Immutable bool
	// BinaryData is a ConfigMap's. A Secret has all its values in Data.
	Data, BinaryData map[string][]byte
	// Warnings say what was dropped.
	Warnings []string
}

// OneValues decodes the body of a command, which is one object of a kind.
func OneValues(data []byte, kind events.Kind) (Values, error) {
	object, err := Only(data, kind)
	if err != nil {
		return Values{}, err
	}
	return object.Values()
}

// Only gives the object in the body of a command that takes one of a kind.
func Only(data []byte, kind events.Kind) (Object, error) {
	objects, err := splitBody(data)
	switch {
	case err != nil:
		return Object{}, err
	case len(objects) != 1:
		return Object{}, commands.Refuse(commands.Invalid,
			"the manifest holds %d objects, and this command takes one; cellactor apply takes any number", len(objects))
	case !strings.EqualFold(objects[0].Kind, string(kind)):
		return Object{}, refuseField(field.NewPath("kind"), objects[0].root.line, "is %q, and this command is for a %s", objects[0].Kind, kind)
	}
	return objects[0], nil
}

// Values decodes a Secret or a ConfigMap.
func (o Object) Values() (Values, error) {
	if o.APIVersion != "v1" {
		return Values{}, refuseField(field.NewPath("apiVersion"), o.root.line, "a %s's is v1, not %q", o.Kind, o.APIVersion)
	}
	v := Values{Kind: events.Kind(strings.ToLower(o.Kind)), Data: map[string][]byte{}}
	decodeKind := v.decodeConfigMap
	if v.Kind == events.KindSecret {
		decodeKind = v.decodeSecret
	}
	if err := decodeKind(o); err != nil {
		return Values{}, err
	}
	var dropped dropList
	v.Meta = dropped.withoutServerMetadata(v.Meta)
	v.Warnings = dropped.warnings()
	return v, refuseAll(v.validate())
}

func (v *Values) decodeSecret(o Object) error {
	var secret corev1.Secret
	if err := decode(o.root, &secret, o.decoded); err != nil {
		return err
	}
	v.Meta = secret.ObjectMeta
	v.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	v.Immutable = secret.Immutable != nil && *secret.Immutable
	maps.Copy(v.Data, secret.Data)
	v.addText(secret.StringData)
	return nil
}

func (v *Values) decodeConfigMap(o Object) error {
	var configMap corev1.ConfigMap
	if err := decode(o.root, &configMap, o.decoded); err != nil {
		return err
	}
	v.Meta = configMap.ObjectMeta
	v.BinaryData = configMap.BinaryData
	v.Immutable = configMap.Immutable != nil && *configMap.Immutable
	v.addText(configMap.Data)
	return nil
}

func (v *Values) addText(entries map[string]string) {
	for key, text := range entries {
		v.Data[key] = []byte(text)
	}
}

func (d *dropList) withoutServerMetadata(meta metav1.ObjectMeta) metav1.ObjectMeta {
	// A pod stands in, as the rules for metadata are the same.
	carrier := &corev1.Pod{ObjectMeta: meta}
	d.serverMetadata(carrier)
	return carrier.ObjectMeta
}

// plainMetadata checks the metadata of an object that is applied by its name.
func plainMetadata(meta metav1.ObjectMeta, kind events.Kind) field.ErrorList {
	meta.Namespace = cmp.Or(meta.Namespace, commands.DefaultNamespace)
	errs := apivalidation.ValidateObjectMeta(&meta, true, apivalidation.NameIsDNSSubdomain, metadataPath)
	for name, isSet := range map[string]bool{
		"generateName": meta.GenerateName != "", "uid": meta.UID != "",
		"ownerReferences": len(meta.OwnerReferences) > 0, "finalizers": len(meta.Finalizers) > 0,
	} {
		if isSet {
			errs = append(errs, field.Forbidden(metadataPath.Child(name), "not supported on a "+string(kind)))
		}
	}
	return sorted(errs)
}

func (v *Values) validate() field.ErrorList {
	meta, errs := v.Meta, plainMetadata(v.Meta, v.Kind)
	if _, listed := meta.Annotations[commands.KeysAnnotation]; listed {
		errs = append(errs, field.Forbidden(metadataPath.Child("annotations").Key(commands.KeysAnnotation),
			"this is what get printed, which has no values; applying it would empty the secret"))
	}
	for path, entries := range map[string]map[string][]byte{"data": v.Data, "binaryData": v.BinaryData} {
		for key := range entries {
			for _, problem := range validation.IsConfigMapKey(key) {
				errs = append(errs, field.Forbidden(field.NewPath(path).Key(key), problem))
			}
			if _, twice := v.Data[key]; twice && path == "binaryData" {
				errs = append(errs, field.Forbidden(field.NewPath(path).Key(key), "the key is in data too"))
			}
		}
	}
	errs = append(errs, v.validateType()...)
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}

// validateType requires what the API server requires of its own types.
func (v *Values) validateType() (errs field.ErrorList) {
	need := func(key string, asJSON bool) {
		path := field.NewPath("data").Key(key)
		if data, present := v.Data[key]; !present {
			errs = append(errs, field.Required(path, "a secret of the type "+string(v.Type)+" has it"))
		} else if asJSON && json.Unmarshal(data, new(map[string]json.RawMessage)) != nil {
			errs = append(errs, field.Forbidden(path, "is not a JSON object"))
		}
	}
	switch v.Type {
	case corev1.SecretTypeDockerConfigJson:
		need(corev1.DockerConfigJsonKey, true)
	case corev1.SecretTypeDockercfg:
		need(corev1.DockerConfigKey, true)
	case corev1.SecretTypeTLS:
		need(corev1.TLSCertKey, false)
		need(corev1.TLSPrivateKeyKey, false)
	case corev1.SecretTypeSSHAuth:
		need(corev1.SSHAuthPrivateKey, false)
	case corev1.SecretTypeBasicAuth:
		if _, named := v.Data[corev1.BasicAuthUsernameKey]; !named {
			need(corev1.BasicAuthPasswordKey, false)
		}
	case corev1.SecretTypeServiceAccountToken:
		need(corev1.ServiceAccountTokenKey, false) // Nothing here would fill it in.
	}
	return errs
}

// Keys gives the keys of all values, in order.
func (v Values) Keys() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(v.Data)), slices.Collect(maps.Keys(v.BinaryData)))))
}

// Secret gives values of that kind as their v1 object.
func (v Values) Secret() *corev1.Secret {
	return &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: v.Meta, Type: v.Type, Immutable: v.immutable(), Data: v.Data,
	}
}

// ConfigMap gives values of that kind as their v1 object.
func (v Values) ConfigMap() *corev1.ConfigMap {
	text := make(map[string]string, len(v.Data))
	for key, data := range v.Data {
		text[key] = string(data)
	}
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: v.Meta,
		Immutable: v.immutable(), Data: text, BinaryData: v.BinaryData,
	}
}

func (v Values) immutable() *bool {
	if !v.Immutable {
		return nil
	}
	return &v.Immutable
}
