package vars

import "nozzle/runner/value"

// Through hostvars, a template that needs an undefined variable arrives as its text. Under Ansible that text is
// evaluated after all once set_fact has stored it. It is recognised by its address, which equal text from a host lacks.

// deferTemplate returns a template's text, and remembers where that came from.
func (s *Store) deferTemplate(template *value.Template) string {
	s.deferred.Store(value.GetAddress(template.Source), template)
	s.anyDeferred.Store(true)
	return template.Source
}

// WithDeferredTemplates returns variables in which text that stands for an unevaluated template is that template again.
func (s *Store) WithDeferredTemplates(vars *value.Dict) *value.Dict {
	if !s.anyDeferred.Load() {
		return vars
	}
	return value.MapStrings(vars, func(text string) any {
		if template, ok := s.deferred.Load(value.GetAddress(text)); ok {
			return template
		}
		return text
	}).(*value.Dict)
}
