package filter

import (
	"context"
	"errors"
	"testing"

	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

type interruptibleScope struct {
	scope
	ctx context.Context
}

func (s interruptibleScope) GetRunContext() context.Context { return s.ctx }

func TestSlowEvaluationEndsAtInterrupt(t *testing.T) {
	expected := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(expected)
	for name, text := range map[string]string{
		"password_hash": "{{ 'a' | password_hash('sha512', rounds=1000000) }}",
		"backtracking":  `{{ ('a' * 22) is match('(?=a)(a+)+b') }}`,
		"loop":          "{% for i in range(1000) %}{% endfor %}",
		"map":           "{{ range(1000) | map('string') | list }}",
	} {
		t.Run(name, func(t *testing.T) {
			template, err := jinja.ParseInline(text, source.Position{})
			if err != nil {
				t.Fatal(err)
			}
			if _, actual := template.Evaluate(interruptibleScope{scope{&value.Dict{}}, ctx}); !errors.Is(actual, expected) {
				t.Errorf("actual error %v, expected %v", actual, expected)
			}
		})
	}
}
