package lookup

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"nozzle/runner/compat"
	"nozzle/runner/jinja"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

func init() { register("template", impure, template) }

// maxTemplateDepth bounds template lookups inside template files, which may name themselves.
const maxTemplateDepth = 100

// depthVariable counts them. No template can spell its name.
const depthVariable = "template depth"

// parsedFiles holds the newest *parsedFile of each fileKey.
var parsedFiles sync.Map

type fileKey struct {
	path   string
	syntax jinja.Syntax
}

type parsedFile struct {
	text, owner string
	template    *jinja.Template
}

// RenderFile renders a template file as the template action does. The caller supplies template_destpath, through With.
func RenderFile(c Context, path string, syntax jinja.Syntax) (string, error) {
	parsed, scope, err := openTemplate(c, path, syntax)
	if err != nil {
		return "", err
	}
	return parsed.Render(includer{scope, append(slices.Clone(c.SearchPath()), filepath.Dir(path))})
}

func template(c *call) ([]any, error) {
	syntax, convertData, native := jinja.DefaultSyntax(), true, false
	var extra *value.Dict
	if err := c.read("convert_data", &convertData, "jinja2_native", &native, "trim_blocks", &syntax.TrimBlocks,
		"template_vars", &extra,
		"variable_start_string", &syntax.VariableStart, "variable_end_string", &syntax.VariableEnd,
		"comment_start_string", &syntax.CommentStart, "comment_end_string", &syntax.CommentEnd); err != nil {
		return nil, err
	}
	enabled, _ := c.Setting("DEFAULT_JINJA2_NATIVE")
	return c.eachTerm(func(name string) ([]any, error) {
		path, err := Find(c.SearchPath(), "templates", name)
		if err != nil {
			return nil, fmt.Errorf("the template lookup cannot find %s: %w", name, err)
		}
		parsed, scope, err := openTemplate(c.Context, path, syntax)
		if err != nil {
			return nil, err
		}
		if extra.Len() > 0 {
			scope = scope.With(extra)
		}
		within := includer{scope, append([]string{filepath.Dir(path)}, c.SearchPath()...)}
		var result any
		switch {
		case c.Behaviour().Has(compat.NativeTemplates):
			result, err = evaluateNested(parsed, within)
		case enabled == true && native:
			result, err = parsed.EvaluateNative(within)
		case enabled != true && convertData:
			result, err = parsed.Evaluate(within)
		default:
			result, err = parsed.Render(within)
		}
		return []any{result}, err
	})
}

func evaluateNested(template *jinja.Template, context Context) (any, error) {
	result, err := template.EvaluateNested(context)
	if err != nil {
		return nil, err
	}
	return jinja.ResolveNested(result) // the lazy containers belong to context, which ends with the lookup
}

// openTemplate returns a file's parsed form, and the context with the variables that describe the file.
func openTemplate(c Context, path string, syntax jinja.Syntax) (*jinja.Template, Context, error) {
	outer, _, _ := c.Var(depthVariable)
	depth, _ := outer.(int)
	if depth >= maxTemplateDepth {
		message := fmt.Sprintf("template lookups nest more than %d deep", maxTemplateDepth)
		return nil, nil, source.Locate(source.Position{File: path}, &jinja.RecursionError{Message: message})
	}
	data, err := c.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	known, _ := parsedFiles.Load(fileKey{path, syntax})
	file, _ := known.(*parsedFile)
	if file == nil || file.text != string(data) {
		file = &parsedFile{text: string(data), owner: ownerName(info)}
		if file.template, err = jinja.ParseFile(file.text, startOf(path), syntax); err != nil {
			return nil, nil, err
		}
		parsedFiles.Store(fileKey{path, syntax}, file)
	}
	vars, err := describeFile(c, path, file.owner, value.Time{Time: info.ModTime()})
	if err != nil {
		return nil, nil, err
	}
	vars.Set(depthVariable, depth+1)
	return file.template, c.With(vars), nil
}

func startOf(path string) source.Position { return source.Position{File: path, Line: 1, Column: 1} }

func ownerName(info os.FileInfo) string {
	id := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Uid))
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return id
}

func describeFile(c Context, path, owner string, modified value.Time) (*value.Dict, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	fullPath, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	managed := "Ansible managed"
	if format, ok := c.Setting("DEFAULT_MANAGED_STR"); ok {
		// The file's name goes in last, so that it is never read as a format.
		managed = strings.NewReplacer("{host}", host, "{uid}", owner, "{file}", path, "{{", "{", "}}", "}").
			Replace(jinja.Strftime(modified, value.Str(format)))
	}
	vars := value.DictOf("ansible_managed", managed, "template_host", host, "template_uid", owner, "template_path", path,
		"template_fullpath", fullPath, "template_mtime", modified)
	vars.Set("template_run_date", ImpureVariable(sync.OnceValue(func() any { return value.Time{Time: time.Now()} })))
	if c.Behaviour().Has(compat.ManagedVariable) {
		if _, defined, _ := c.Var("ansible_managed"); defined {
			vars.Delete("ansible_managed")
		}
	}
	if _, given, _ := c.Var("template_destpath"); !given {
		vars.Set("template_destpath", nil)
	}
	return vars, nil
}

// includer serves a template file's include, import and extends.
type includer struct {
	Context
	dirs []string
}

func (i includer) Load(name string) (string, source.Position, error) {
	path, err := Find(i.dirs, "templates", name)
	if err != nil {
		return "", source.Position{}, err
	}
	data, err := i.ReadFile(path)
	return string(data), startOf(path), err
}
