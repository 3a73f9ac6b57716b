package report

import (
	"slices"
	"strings"

	"nozzle/runner/event"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

const stars = "********"

// isPasswordVariable knows ansible_password, ansible_ssh_pass, ansible_become_password and their kin.
func isPasswordVariable(key any) bool {
	name, _ := key.(string)
	return strings.HasPrefix(name, "ansible_") &&
		(strings.HasSuffix(name, "_pass") || strings.HasSuffix(name, "_password") || strings.HasSuffix(name, "_passphrase"))
}

func resultWithoutPasswords(r event.Result) event.Result {
	r.Data, r.Label = withoutPasswords(r.Data).(*value.Dict), withoutPasswords(r.Label)
	return r
}

// withoutPasswords hides connection passwords at any depth, as in a dump of hostvars. It copies only what it changes.
func withoutPasswords(v any) any {
	hidden, _ := hidePasswords(v)
	return hidden
}

func hidePasswords(v any) (_ any, changed bool) {
	switch container := v.(type) {
	case *value.Dict:
		for i := range container.Len() {
			key, item := container.Entry(i)
			item, differs := hidePasswords(item)
			if isPasswordVariable(key) && item != nil {
				item, differs = stars, true
			}
			if differs {
				if !changed {
					container, changed = container.Copy(), true
				}
				container.SetEntry(i, item)
			}
		}
		return container, changed
	case *value.List:
		for i, item := range container.Items {
			if item, differs := hidePasswords(item); differs {
				if !changed {
					container, changed = value.NewList(slices.Clone(container.Items)...), true
				}
				container.Items[i] = item
			}
		}
		return container, changed
	}
	return v, false
}

// writtenArgs is a task's arguments as they follow its name, with a space in front and without the secret ones.
func writtenArgs(task *event.Task) string {
	var args []string
	module := spec.Find(task.Module)
	for name, v := range withoutPasswords(task.Args).(*value.Dict).Named() {
		if module != nil && module.IsSecret(name, task.Args) {
			v = stars
		}
		args = append(args, name+"="+value.Str(v))
	}
	if args == nil {
		return ""
	}
	return " " + strings.Join(args, ", ")
}
