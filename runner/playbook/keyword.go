package playbook

import (
	"maps"
	"slices"

	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Keyword is one of the keywords that pass from a play, role, block or import down to the tasks in it.
type Keyword uint8

// The inherited keywords, named as in playbooks.
const (
	AnyErrorsFatal Keyword = iota
	Async
	Become
	BecomeExe
	BecomeFlags
	BecomeMethod
	BecomeUser
	ChangedWhen
	CheckMode
	Collections
	Connection
	Debugger
	Delay
	DelegateFacts
	DelegateTo
	Diff
	Environment
	FailedWhen
	IgnoreErrors
	IgnoreUnreachable
	ModuleDefaults
	NoLog
	Notify
	Poll
	Port
	Register
	RemoteUser
	Retries
	RunOnce
	Throttle
	Timeout
	Until
	When
	keywordCount
)

// place is a set of the things on which a keyword can be written.
type place uint8

const (
	onPlay place = 1 << iota
	onRole
	onBlock
	onTask
	onInclude
	onImportPlaybook

	belowPlay = onRole | onBlock | onTask
	usual     = onPlay | belowPlay
)

var keywordTable = [keywordCount]struct {
	name    string
	allowed place
}{
	AnyErrorsFatal: {"any_errors_fatal", usual}, Async: {"async", onTask},
	Become: {"become", usual}, BecomeExe: {"become_exe", usual}, BecomeFlags: {"become_flags", usual},
	BecomeMethod: {"become_method", usual}, BecomeUser: {"become_user", usual},
	ChangedWhen: {"changed_when", onTask}, CheckMode: {"check_mode", usual},
	Collections: {"collections", usual | onInclude}, Connection: {"connection", usual},
	Debugger: {"debugger", usual | onInclude}, Delay: {"delay", onTask},
	DelegateFacts: {"delegate_facts", belowPlay}, DelegateTo: {"delegate_to", belowPlay},
	Diff: {"diff", usual}, Environment: {"environment", usual}, FailedWhen: {"failed_when", onTask},
	IgnoreErrors: {"ignore_errors", usual | onInclude}, IgnoreUnreachable: {"ignore_unreachable", usual},
	ModuleDefaults: {"module_defaults", usual}, NoLog: {"no_log", usual | onInclude},
	Notify: {"notify", onBlock | onTask}, Poll: {"poll", onTask}, Port: {"port", usual},
	Register: {"register", onTask | onInclude}, RemoteUser: {"remote_user", usual}, Retries: {"retries", onTask},
	RunOnce: {"run_once", usual | onInclude}, Throttle: {"throttle", usual}, Timeout: {"timeout", usual | onInclude},
	Until: {"until", onTask}, When: {"when", belowPlay | onInclude | onImportPlaybook},
}

var keywordsByName = func() map[string]Keyword {
	byName := make(map[string]Keyword, keywordCount)
	for keyword, row := range keywordTable {
		byName[row.name] = Keyword(keyword)
	}
	return byName
}()

func (k Keyword) String() string { return keywordTable[k].name }

// KeywordNames lists every keyword of plays, blocks and tasks.
func KeywordNames() []string {
	names := slices.Concat(slices.Collect(maps.Keys(keywordsByName)), commonKeys, playKeys, blockKeys, taskKeys)
	slices.Sort(names)
	return slices.Compact(names)
}

// Setting is a keyword's value in one place, linked to its value further out.
type Setting struct {
	Value any
	At    source.Position
	Outer *Setting
}

// All lists the values of a keyword that accumulates, such as `when`, from the outermost in. Lists are spliced.
func (s *Setting) All() []any {
	if s == nil {
		return nil
	}
	return append(s.Outer.All(), value.Items(s.Value)...)
}

// Keywords holds the innermost setting of each keyword, or nil.
type Keywords [keywordCount]*Setting

// Set puts a value in front of the inherited ones.
func (k *Keywords) Set(keyword Keyword, v any, at source.Position) {
	k[keyword] = &Setting{v, at, k[keyword]}
}

// commonKeys can be written anywhere, and are read apart from the table.
var commonKeys = []string{"name", "tags", "vars"}

func isKeyword(name string, where place) bool {
	keyword, ok := keywordsByName[name]
	return ok && keywordTable[keyword].allowed&where != 0 || slices.Contains(commonKeys, name)
}

// checkKeys refuses a key that is neither a keyword for this place nor one of its own.
func checkKeys(written *value.Dict, where place, subject string, own []string) error {
	for name := range written.Named() {
		if !isKeyword(name, where) && !slices.Contains(own, name) {
			return source.Errorf(written.PositionOf(name), "'%s' is not a valid attribute for a %s", name, subject).
				Suggest(name, slices.DeleteFunc(KeywordNames(), func(other string) bool { return other == name }))
		}
	}
	return nil
}

// Find returns where one of the values that All lists is written.
func (s *Setting) Find(item any) source.Position {
	for s.Outer != nil && !slices.Contains(value.Items(s.Value), item) {
		s = s.Outer
	}
	return s.At
}

// isReserved reports whether a variable has the name of a keyword, or hides one of Jinja's functions.
func isReserved(name string) bool {
	functions := []string{"cycler", "dict", "joiner", "lipsum", "lookup", "namespace", "now", "q", "query", "range", "undef"}
	return slices.Contains(functions, name) || name != "user" && slices.Contains(KeywordNames(), name)
}
