package playbook

import (
	"errors"
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
)

// Play is one play. Its own keywords, such as hosts and serial, are read from Written when it starts.
type Play struct {
	Written *value.Dict
	// Dir is the folder of the playbook that the play is written in.
	Dir     string
	Builtin bool
	// Around is what the play hands to its tasks.
	Around Surround
	// Vars are the play's own, then those of the imports around it, which win.
	Vars    []*value.Dict
	Prompts []Prompt
	// Gather is the implicit task that gathers facts.
	Gather *Task
	// Sections are the pre_tasks, the roles with the tasks, and the post_tasks. Handlers run after each.
	Sections [3][]Step
	Gained
}

// Prompt is one entry of vars_prompt.
type Prompt struct {
	Name     string `arg:"name,required"`
	Prompt   string `arg:"prompt"`
	Default  any    `arg:"default"`
	Private  bool   `arg:"private" default:"true"`
	Confirm  bool   `arg:"confirm"`
	Encrypt  string `arg:"encrypt"`
	Salt     string `arg:"salt"`
	SaltSize int    `arg:"salt_size"`
	Unsafe   bool   `arg:"unsafe"`
}

var (
	playKeys = []string{
		"fact_path", "force_handlers", "gather_facts", "gather_subset", "gather_timeout", "handlers", "hosts",
		"max_fail_percentage", "order", "post_tasks", "pre_tasks", "roles", "serial", "strategy", "tasks", "user",
		"validate_argspec", "vars_files", "vars_prompt",
	}
	promptEntry = spec.Declare[Prompt](spec.Module{Name: "nozzle.internal.vars_prompt", Internal: true})
)

// At is where the play is written.
func (p *Play) At() source.Position { return p.Written.Position() }

func (u *unit) loadPlay(written *value.Dict, around Surround) (*Play, error) {
	if err := checkKeys(written, onPlay, "Play", playKeys); err != nil {
		return nil, err
	}
	if err := checkHosts(written); err != nil {
		return nil, err
	}
	vars, err := u.readVars(written)
	if err != nil {
		return nil, err
	}
	for name := range vars.Named() {
		if isReserved(name) && u.Warn != nil {
			u.Warn("Found variable using reserved name: " + name)
		}
	}
	play := &Play{Written: written, Dir: around.Play.Dir, Builtin: around.Play.Builtin}
	play.Vars = append([]*value.Dict{vars}, around.Vars...)
	around.Play, around.Vars, around.files = play, nil, around.files[max(len(around.files)-1, 0):]
	if around, err = u.enter(around, written, onPlay); err != nil {
		return nil, err
	}
	if user := written.Value("user"); user != nil {
		if written.Has("remote_user") {
			return nil, errors.New("both 'user' and 'remote_user' are set for this play. Use only 'remote_user'")
		}
		around.Keywords.Set(RemoteUser, user, written.PositionOf("user"))
	}
	around.Vars = nil // a play's variables rank below its roles', unlike a block's
	play.Around, u.gained = around, &play.Gained
	if err := u.loadPrompts(play); err != nil {
		return nil, err
	}
	play.Gather = gatherTask(play)

	roles := u.loadRoleList(written, "roles", around)
	around.Handler, around.Keywords[When] = true, nil
	u.addHandlers(u.loadSection(written, "handlers", around))
	validation, err := u.loadPlayValidation(play)
	u.report(written.PositionOf("validate_argspec"), err)
	play.Sections[0] = append(validation, u.loadSection(written, "pre_tasks", play.Around)...)
	play.Sections[1] = slices.Concat(roles, u.loadSection(written, "tasks", play.Around))
	play.Sections[2] = u.loadSection(written, "post_tasks", play.Around)
	// Of handlers with one name the last counts, and Ansible puts those of imported roles after all others.
	slices.SortStableFunc(play.Handlers, func(a, b []*Task) int { return importRank(a[0].Role) - importRank(b[0].Role) })
	return play, nil
}

// importRank is 1 for a role that a task brought in, itself or as a dependency, and else 0.
func importRank(role *Role) int {
	for ; role != nil; role = role.Parent {
		if role.Included {
			return 1
		}
	}
	return 0
}

func checkHosts(written *value.Dict) error {
	at := written.PositionOf("hosts")
	hosts, given := written.Get("hosts")
	if !given {
		return source.Errorf(at, "the field 'hosts' is required but was not set")
	}
	if !value.Truth(hosts) {
		return source.Errorf(at, "Hosts list cannot be empty. Please check your playbook")
	}
	_, isList := hosts.(*value.List)
	for _, pattern := range value.Items(hosts) {
		switch {
		case value.TypeName(pattern) == "str":
		case !isList:
			return source.Errorf(at, "hosts must be a string or a list")
		case pattern == nil:
			return source.Errorf(at, "hosts has an empty entry")
		default:
			return source.Errorf(at, "hosts has an entry that is not a string: '%s'", value.Str(pattern))
		}
	}
	return nil
}

func (u *unit) loadPrompts(play *Play) error {
	for _, entry := range value.Items(play.Written.Value("vars_prompt")) {
		written, ok := entry.(*value.Dict)
		if !ok {
			return source.Errorf(play.Written.PositionOf("vars_prompt"), "each entry of vars_prompt is a mapping with a name")
		}
		if !written.Has("name") {
			return source.Errorf(written.Position(), "Invalid vars_prompt data structure, missing 'name' key")
		}
		evaluated, err := u.Evaluate(written, &play.Around)
		if err != nil {
			return err
		}
		prompt, err := spec.Bind[Prompt](promptEntry, evaluated.(*value.Dict), nil)
		if err != nil {
			return source.Locate(written.Position(), err)
		}
		play.Prompts = append(play.Prompts, *prompt)
	}
	return nil
}

func gatherTask(play *Play) *Task {
	task := &Task{
		Surround: play.Around, At: play.At(), Name: "Gathering Facts", Action: "gather_facts",
		Module: spec.Find("gather_facts"), Args: &value.Dict{},
	}
	task.Keywords[RunOnce] = nil
	if len(task.Tags) == 0 {
		task.Tags = []string{"always"}
	}
	for _, name := range []string{"gather_subset", "gather_timeout", "fact_path"} {
		if v := play.Written.Value(name); v != nil {
			task.Args.Set(name, v)
		}
	}
	return task
}

func (u *unit) addHandlers(steps []Step) {
	if handlers := slices.Collect(Tasks(steps)); handlers != nil {
		u.gained.Handlers = append(u.gained.Handlers, handlers)
	}
}
