// Package vars answers "what is this variable, for this task on this host".
//
// A Store holds what outlives a task: the inventory, facts, and what tasks have set. A Scope is one task's view of it,
// a stack of shared layers in Ansible's precedence that is never merged or copied. Templates are evaluated only when
// read, and a result is reused, on any host, for as long as the variables that it read are unchanged.
package vars

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"nozzle/inventory"
	"nozzle/runner/config"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// Options are the fixed inputs of a Store.
type Options struct {
	Inventory *inventory.Inventory
	Loader    *yamldoc.Loader
	Config    *config.Config
	// Extra holds the -e variables, and Magic those that describe the whole run, such as ansible_check_mode.
	Extra, Magic *value.Dict
	Warn         func(message string)
}

// Store holds the variables of one run. It is safe for concurrent use.
type Store struct {
	Options
	ctx   context.Context // ends lookups when the run is interrupted
	cache *factCache

	hosts                sync.Map // host name to *hostState
	expressions          sync.Map // expression text to *expression
	embeddingExpressions sync.Map // the same for jinja.ParseCondition
	trimmedTemplates     sync.Map // a *value.Template to its trimmed copy
	plainContainers      sync.Map // a variable's *value.List or *value.Dict to the result of IsPlain
	varsFiles            sync.Map // path to *varsFile
	containers           sync.Map // a variable's *value.List or *value.Dict to *memo
	deferred             sync.Map // a value.TextAddress to its *value.Template
	anyDeferred          atomic.Bool
	opened               sync.Map // the value.TextAddress of each decrypted vault value, to its *value.Sealed
	jobSecrets           sync.Map // an ansible_job_id to the []string of its secret arguments
	anyOpened            atomic.Bool

	// epoch counts changes to any host's variables, and so tells one state of hostvars from another.
	epoch atomic.Int64
	// impurities counts reads of the outside world. An evaluation during which it moved is not reused.
	impurities atomic.Int64

	playbook atomic.Pointer[value.Dict]
	varsDirs []string
}

// NewStore makes the store for a run.
func NewStore(ctx context.Context, options Options) (*Store, error) {
	cache, err := openFactCache(options.Config)
	return &Store{Options: options, ctx: ctx, cache: cache}, err
}

// EnterPlaybook sets playbook_dir, and the folders whose group_vars and host_vars count.
func (s *Store) EnterPlaybook(dir string, varsDirs ...string) error {
	s.playbook.Store(value.DictOf("playbook_dir", dir))
	if slices.Equal(varsDirs, s.varsDirs) {
		return nil
	}
	s.varsDirs = varsDirs
	s.InventoryChanged()
	return s.Inventory.SetPlaybookDirs(varsDirs...)
}

// InventoryChanged must be called after hosts or groups were added.
func (s *Store) InventoryChanged() { s.epoch.Add(1) }

// Layers are the variables that come from where a task is written. Within each list, later ones win.
type Layers struct {
	// Defaults are role defaults: the lowest, below the inventory.
	Defaults []*value.Dict
	// Declared are play, role, block and task variables: above facts, below what tasks set.
	Declared []*value.Dict
	// Params are role and include parameters: above what tasks set, below -e.
	Params []Layer
	// Magic gives the variables that describe the play and the role, which nothing overrides. It may be nil.
	Magic value.Lazy
	// Fallback gives what is used when no layer has the name, such as ansible_user from -u. It may be nil.
	Fallback func(s *Scope, name string) (any, bool)
	// SearchPath lists the folders in which relative file names are looked for.
	SearchPath []string
}

// Layer is a set of variables and how far they can be trusted.
type Layer struct {
	Vars *value.Dict
	// Evaluated says that the values hold no templates, and Foreign that they may hold text from a host or a lookup.
	Evaluated, Foreign bool
}

// InventoryEvaluator returns what the constructed inventory source needs: it runs before there is an inventory, on
// layers of variables that it brings itself.
func InventoryEvaluator(ctx context.Context, options Options) func(string, []*value.Dict) (any, error) {
	store := sync.OnceValues(func() (*Store, error) {
		native := *options.Config
		native.Jinja2Native = true
		empty, err := inventory.Load(ctx, nil, inventory.Options{})
		options.Config, options.Inventory, options.Extra = &native, empty, nil
		return &Store{Options: options, ctx: ctx}, err
	})
	var templates sync.Map
	return func(text string, layers []*value.Dict) (any, error) {
		s, err := store()
		if err != nil {
			return nil, err
		}
		template, _ := templates.LoadOrStore(text, &value.Template{Source: text})
		return s.Scope(nil, &Layers{Declared: layers}).Resolve(template)
	}
}
