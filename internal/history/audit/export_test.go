package audit

// The tests' short histories must fill the memory, and take several passes.
func init() { livesInMemory = 8 }
