// Package quantity parses Kubernetes quantities that users wrote.
package quantity

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Comparing a quantity such as 1e999999999 takes minutes and gigabytes.
const (
	maxLength   = 64
	maxExponent = 30
)

// Parse is resource.ParseQuantity, with limits.
func Parse(text string) (resource.Quantity, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxLength {
		return resource.Quantity{}, fmt.Errorf("a quantity has at most %d characters", maxLength)
	}
	if _, tail, found := strings.Cut(strings.ToLower(text), "e"); found {
		exponent, err := strconv.Atoi(tail)
		if errors.Is(err, strconv.ErrRange) || exponent > maxExponent || exponent < -maxExponent {
			return resource.Quantity{}, fmt.Errorf("the exponent of %q is not between -%d and %[2]d", text, maxExponent)
		}
	}
	q, err := resource.ParseQuantity(text)
	if err != nil {
		return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 2, 500m or 128Mi", text)
	}
	return q, nil
}
