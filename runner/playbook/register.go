package playbook

import (
	"fmt"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Projection is one entry of a `register` mapping.
type Projection struct {
	Variable string
	// Expression is Jinja without delimiters, in which _task.result is the task's result.
	Expression string
	At         source.Position
}

// setRegister replaces an inherited `register` with written, which is a variable name or a mapping.
func (u *unit) setRegister(s *Surround, written any, at source.Position) (err error) {
	s.Keywords[Register], s.Projections = nil, nil
	if mapping, isMapping := written.(*value.Dict); isMapping {
		s.Projections, err = u.readProjections(mapping)
		return err
	}
	s.Keywords.Set(Register, written, at)
	return source.Locate(at, u.checkRegisterName(value.Str(written)))
}

// readProjections reads the mapping form of `register`.
func (u *unit) readProjections(written *value.Dict) ([]Projection, error) {
	projections := make([]Projection, 0, written.Len())
	for key, item := range written.All() {
		variable := value.Str(key)
		at := written.PositionOf(variable)
		if err := u.checkRegisterName(variable); err != nil {
			return nil, source.Locate(at, err)
		}
		expression, isString := item.(string)
		if _, isTemplate := item.(*value.Template); isTemplate {
			return nil, source.Errorf(at, "the register projection '%s' must be an expression, not a template", variable).
				Hintf("remove the {{ }} delimiters")
		} else if !isString {
			return nil, source.Errorf(at, "the register projection '%s' must be a string, not %s", variable, value.TypeName(item))
		}
		projections = append(projections, Projection{variable, expression, at})
	}
	return projections, nil
}

func (u *unit) checkRegisterName(name string) error {
	if err := CheckIdentifier(name, u.Behaviour); err != nil {
		return fmt.Errorf("Invalid variable name in 'register' specified: %w", err)
	}
	return nil
}
