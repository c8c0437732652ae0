// Package readmodel lists the kinds of entity, and holds a table for each. The controller, the
// audit commands and the page all keep their entities in such a store.
package readmodel

import (
	"slices"

	"github.com/cellactor/cellactor/actors/cluster"
	"github.com/cellactor/cellactor/actors/cronjob"
	"github.com/cellactor/cellactor/actors/daemonset"
	"github.com/cellactor/cellactor/actors/deletion"
	"github.com/cellactor/cellactor/actors/denial"
	"github.com/cellactor/cellactor/actors/fileset"
	"github.com/cellactor/cellactor/actors/job"
	"github.com/cellactor/cellactor/actors/launch"
	"github.com/cellactor/cellactor/actors/loadedimage"
	"github.com/cellactor/cellactor/actors/namespace"
	"github.com/cellactor/cellactor/actors/node"
	"github.com/cellactor/cellactor/actors/pod"
	"github.com/cellactor/cellactor/actors/priorityclass"
	"github.com/cellactor/cellactor/actors/quota"
	"github.com/cellactor/cellactor/actors/roster"
	"github.com/cellactor/cellactor/actors/token"
	"github.com/cellactor/cellactor/actors/values"
	"github.com/cellactor/cellactor/events"
	"github.com/cellactor/cellactor/internal/api/kind"
	"github.com/cellactor/cellactor/internal/engine/entity"
	"github.com/cellactor/cellactor/internal/kube/ceiling"
)

// Kinds lists every kind of entity. Messages name them in this order.
var Kinds = []kind.Kind{
	pod.Kind,
	node.Kind,
	job.Kind,
	cronjob.Kind,
	daemonset.Kind,
	values.SecretKind,
	values.ConfigMapKind,
	quota.Kind,
	priorityclass.Kind,
	namespace.Kind,
	fileset.UploadKind,
	fileset.CacheKind,
	loadedimage.Kind,
	launch.Kind,
	token.Kind,
	cluster.Kind,
	roster.Kind,
	deletion.Kind,
	denial.Kind,
}

// Resources lists the kinds that users see as Kubernetes objects.
func Resources() (resources []kind.Info) {
	for _, k := range Kinds {
		if k.About().Resource != nil {
			resources = append(resources, k.About())
		}
	}
	return resources
}

// A Store has a table for each kind.
type Store struct {
	Tables map[events.Kind]kind.Table

	// These are among the Tables. The table of any other kind is found with kind.Of.In.
	Pods       *entity.Table[pod.State]
	Nodes      *entity.Table[node.State]
	DaemonSets *entity.Table[daemonset.State]
	Jobs       *entity.Table[job.State]
	Values     Values
	Images     *entity.Table[loadedimage.State]
	// FileSets has the tables of uploads and of caches.
	FileSets map[events.Kind]*entity.Table[fileset.State]
}

// NewStore makes an empty store.
func NewStore() Store {
	tables := map[events.Kind]kind.Table{}
	for _, k := range Kinds {
		tables[k.About().Name] = k.NewTable()
	}
	return Store{
		Tables:     tables,
		Pods:       pod.Kind.In(tables),
		Nodes:      node.Kind.In(tables),
		DaemonSets: daemonset.Kind.In(tables),
		Jobs:       job.Kind.In(tables),
		Images:     loadedimage.Kind.In(tables),
		Values:     Values{events.KindSecret: values.SecretKind.In(tables), events.KindConfigMap: values.ConfigMapKind.In(tables)},
		FileSets: map[events.Kind]*entity.Table[fileset.State]{
			events.KindUpload: fileset.UploadKind.In(tables), events.KindCache: fileset.CacheKind.In(tables),
		},
	}
}

// Ceiling gives the ceiling of a namespace's pods.
func (s Store) Ceiling(name string) ceiling.Ceiling {
	return namespace.Ceiling(namespace.Kind.In(s.Tables).Get(events.NamespaceKey(name)))
}

// Values has the tables of Secrets and of ConfigMaps.
type Values map[events.Kind]*entity.Table[values.State]

// Get gives a Secret or a ConfigMap.
func (v Values) Get(key events.Key) entity.Fold[values.State] { return v[key.Kind].Get(key) }

// Select gives the Secrets and ConfigMaps that match.
func (v Values) Select(matches func(entity.Fold[values.State]) bool) []*entity.Fold[values.State] {
	return slices.Concat(v[events.KindConfigMap].Select(matches), v[events.KindSecret].Select(matches))
}
