package operation

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"nozzle/runner/value"
)

// ParseDuration parses a non-negative duration such as 90, 90s or 1m30s. name is the option's, for the error.
func ParseDuration(name, text string) (time.Duration, error) {
	normalized := strings.TrimSpace(text)
	if _, err := strconv.ParseFloat(normalized, 64); err == nil {
		normalized += "s"
	}
	duration, err := time.ParseDuration(normalized)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%s must be a duration such as 90s or 5m, and is %q", name, text)
	}
	return duration, nil
}

// ParseTimeout is ParseDuration for which zero means no timeout, as in kubectl.
func ParseTimeout(name, text string) (time.Duration, error) {
	timeout, err := ParseDuration(name, text)
	if timeout == 0 {
		timeout = math.MaxInt64
	}
	return timeout, err
}

// ParseNames returns the names in a list, or in text separated by commas, without surrounding spaces and empty items.
func ParseNames(listOrText any) (names []string) {
	for _, item := range value.Items(listOrText) {
		if item == nil {
			continue
		}
		for name := range strings.SplitSeq(value.Str(item), ",") {
			if name = strings.TrimSpace(name); name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}
