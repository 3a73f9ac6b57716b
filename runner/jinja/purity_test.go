package jinja

import (
	"go/ast"
	goparser "go/parser"
	gotoken "go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// impureReference matches the library functions that read the clock, files, the network or randomness.
var impureReference = regexp.MustCompile(`^(time\.(Now|Since|Until)|(rand|exec|user|http|syscall)\.\w+|net\.(Lookup|Dial)\w*|` +
	`os\.(Open\w*|Read\w+|Stat|Lstat|Hostname)|filepath\.(Glob|Walk\w*|EvalSymlinks)|pypath\.(Real|GlobFiles|Expand|ExpandUser)|` +
	`(jinja\.)?NewRandom|vault\.Encrypt|passhash\.Find|c\.(ReadFile|MatchHosts))$`)

// environmentReference matches those that read the state of the controller's process.
var environmentReference = regexp.MustCompile(`^(os\.(Getenv|LookupEnv|Environ|Getwd)|filepath\.Abs|pypath\.ExpandVars|c\.Setting)$`)

// TestDeclaredPurityMatchesSource follows every registration of a filter, test, global or lookup through the functions of
// its package, and fails if one that is declared pure refers to an impure library function.
func TestDeclaredPurityMatchesSource(t *testing.T) {
	for _, directory := range []string{".", "filter", "../lookup"} {
		fileSet := gotoken.NewFileSet()
		functions, registrations := parsePackage(t, fileSet, directory)
		if len(registrations) < 10 {
			t.Errorf("%s: found %d registrations, expected at least 10", directory, len(registrations))
		}
		for call, declaration := range registrations {
			references := map[string]bool{}
			for _, argument := range call.Args {
				collectReferences(argument, functions, references)
			}
			for reference := range references {
				if impureReference.MatchString(reference) || declaration == "pure" && environmentReference.MatchString(reference) {
					t.Errorf("%s: a plugin that is declared %s refers to %s", fileSet.Position(call.Pos()), declaration, reference)
				}
			}
		}
	}
}

// parsePackage returns a package's functions by name, and its calls that declare a plugin pure or readsenvironment.
func parsePackage(t *testing.T, fileSet *gotoken.FileSet, directory string) (map[string]*ast.FuncDecl, map[*ast.CallExpr]string) {
	t.Helper()
	functions, registrations := map[string]*ast.FuncDecl{}, map[*ast.CallExpr]string{}
	paths, _ := filepath.Glob(filepath.Join(directory, "*.go"))
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := goparser.ParseFile(fileSet, path, nil, goparser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if node.Recv == nil {
					functions[node.Name.Name] = node
				}
			case *ast.CallExpr:
				for _, argument := range node.Args {
					name := strings.ToLower(strings.TrimPrefix(getReferenceName(argument), "jinja."))
					if name == "pure" || name == "readsenvironment" {
						registrations[node] = name
					}
				}
			}
		}
	}
	return functions, registrations
}

// getReferenceName returns "name" or "qualifier.name" for such an expression, and otherwise "".
func getReferenceName(node ast.Node) string {
	switch node := node.(type) {
	case *ast.Ident:
		return node.Name
	case *ast.SelectorExpr:
		if qualifier, isIdentifier := node.X.(*ast.Ident); isIdentifier {
			return qualifier.Name + "." + node.Sel.Name
		}
	}
	return ""
}

func collectReferences(root ast.Node, functions map[string]*ast.FuncDecl, references map[string]bool) {
	ast.Inspect(root, func(node ast.Node) bool {
		name := getReferenceName(node)
		if name != "" && !references[name] {
			references[name] = true
			if function := functions[name]; function != nil {
				collectReferences(function.Body, functions, references)
			}
		}
		return name == ""
	})
}
