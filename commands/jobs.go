package commands

// JobWaitingCondition is the type of the condition of a Job that waits for another Job, or for an input.
const JobWaitingCondition = "cellactor/Waiting"
