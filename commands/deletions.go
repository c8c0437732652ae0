package commands

// DeletePods takes a DeleteSet. Once the command is accepted, no pod of the set is started or has a cell bought for it, even if the
// controller crashes. The reply has a Deleting. For a large set, repeat the command with the same HeaderMessageID until that is Done.
const DeletePods = "cell.cmd.pods.delete"

// MaxPodsPerSet bounds the pods that one DeleteSet names. A selector may match any number.
const MaxPodsPerSet = 1000

// DeleteSet asks for the deletion of the pods that exist now. It has exactly one of Pods, LabelSelector and All.
type DeleteSet struct {
	// Namespace is DefaultNamespace if it is empty. It also applies to each of Pods that names none.
	Namespace     string `json:"namespace,omitempty"`
	AllNamespaces bool   `json:"allNamespaces,omitempty"`
	// Pods each get an entry in the reply's Items. The entry of a pod that is not found is a refusal.
	Pods               []Get  `json:"pods,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	All                bool   `json:"all,omitempty"`
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
}

// Deleting is how far the controller is with a DeleteSet.
type Deleting struct {
	// Pods counts the pods of the set.
	Pods int `json:"pods"`
	// Done says that each of them is terminating or gone.
	Done bool `json:"done"`
}
