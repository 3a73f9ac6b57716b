package filter

import (
	"testing"
	"testing/synctest"
	"time"

	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// delayingScope simulates a loop whose earlier items take an hour to run.
type delayingScope struct {
	scope
	impureCallCount *int
}

func (s delayingScope) Impure() {
	*s.impureCallCount++
	time.Sleep(time.Hour)
}

func TestImpureCallsAreDeclaredBeforeTheyRun(t *testing.T) {
	for _, c := range []struct {
		expression    string
		expectedCount int
	}{
		{"'%H' | strftime(utc=true) == '01'", 1}, {"'%H' | strftime(7200, true) == '02'", 0}, {"now(utc=true).hour == 1", 1},
		{"(['%H'] | map('strftime', utc=true) | first) == '01'", 1},
		{"9 | random < 9", 1}, {"9 | random(seed='host') < 9", 0}, {"9 | random(0, 1, 'host') < 9", 0},
		{"[1] | shuffle == [1]", 1}, {"[1] | shuffle(seed='host') == [1]", 0},
		{"'a' | password_hash('md5') != ''", 1}, {"'a' | password_hash('md5', 'salt') != ''", 0},
		{"'a' | vault('b') != ''", 1}, {"'a' | vault('b', salt='c') != ''", 0},
		{"'~root' | expanduser != ''", 1}, {"'~/a' | expanduser != ''", 0},
		{"'.' is exists", 1}, {"'.' | realpath != ''", 1}, {"'a' | upper == 'A'", 0},
	} {
		t.Run(c.expression, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				expression, err := jinja.ParseExpression(c.expression, source.Position{})
				if err != nil {
					t.Fatal(err)
				}
				actualCount := 0
				result, err := expression.Evaluate(delayingScope{scope{&value.Dict{}}, &actualCount})
				if result != true || actualCount != c.expectedCount {
					t.Errorf("actual %v, %v after %d calls of Impure, expected true after %d", result, err, actualCount, c.expectedCount)
				}
			})
		})
	}
}
