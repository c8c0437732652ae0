package provider

// A Check is one thing that a provider's cells need.
type Check struct {
	Name string
	// Found says what was found, if that is of interest and all is well.
	Found string
	// Problem is empty if all is well, and Fix then too.
	Problem, Fix string
	// Fatal says that no pod can run while the problem lasts.
	Fatal bool
}

// Required is a check that is fatal if there is an error.
func Required(name string, err error) Check {
	if err != nil {
		return Check{Name: name, Problem: err.Error(), Fatal: true}
	}
	return Check{Name: name}
}
