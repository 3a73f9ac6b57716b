package main

import (
	"strings"

	"nozzle/runner/keyvalue"
	"nozzle/runner/source"
	"nozzle/runner/spec"
	"nozzle/runner/value"
	"nozzle/runner/yamldoc"
)

// readExtraVars joins the values of -e; later ones win.
func readExtraVars(given []string, yaml *yamldoc.Loader, mergeDicts bool) (*value.Dict, error) {
	extra := value.NewDictAt(0, source.Position{File: "--extra-vars"})
	for _, text := range given {
		more, err := readExtraVar(strings.TrimSpace(text), yaml)
		if err != nil {
			return nil, err
		}
		merged := more
		if mergeDicts {
			merged = value.Merge(extra, more)
		}
		for key := range more.All() {
			v, _ := merged.Lookup(key)
			extra.Delete(key) // so that the position is that of the definition in effect
			extra.SetAt(key, v, more.PositionOf(value.Str(key)))
		}
	}
	return extra, nil
}

// readExtraVar never quotes the text in an error, as it may hold a password.
func readExtraVar(text string, yaml *yamldoc.Loader) (*value.Dict, error) {
	at := source.Position{File: "--extra-vars"}
	switch {
	case text == "":
		return nil, nil
	case text[0] == '@':
		return yaml.Vars(text[1:])
	case text[0] == '/' || text[0] == '.':
		return nil, source.Errorf(at, "Please prepend extra_vars filename '%s' with '@'", text)
	case text[0] == '{' || text[0] == '[':
		parsed, err := yaml.Parse([]byte(text), at.File)
		dict, isDict := parsed.(*value.Dict)
		if err == nil && !isDict {
			err = source.Errorf(at, "extra vars must be a dictionary, not a %s", value.TypeName(parsed))
		}
		return dict, err
	}
	pairs, err := keyvalue.Parse(text, false, at)
	if err == nil && pairs.Has(spec.FreeForm) {
		// Ansible drops such a word, so that `-e "node=w1, w2"` quietly means something else.
		err = source.Errorf(at, "a word is not of the form name=value").
			Hintf(`write a list without spaces (node=w1,w2), quote a value that has spaces (a="x y"), or put @ before a file's name`)
	}
	return pairs, err
}
