package commands

// The subjects of ResourceQuotas and PriorityClasses. Only an admin who is not confined may apply or delete them.
const (
	ApplyResourceQuota  = "cell.cmd.resourcequota.apply"
	DeleteResourceQuota = "cell.cmd.resourcequota.delete"
	GetResourceQuota    = "cell.query.resourcequota.get"
	ListResourceQuotas  = "cell.query.resourcequota.list"

	ApplyPriorityClass  = "cell.cmd.priorityclass.apply"
	DeletePriorityClass = "cell.cmd.priorityclass.delete"
	GetPriorityClass    = "cell.query.priorityclass.get"
	ListPriorityClasses = "cell.query.priorityclass.list"
)

// WhoAmI is answered with the sender, as an events.User.
const WhoAmI = "cell.query.user.self"
