package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/e2e/lab"
	"nozzle/runner/jinja"
	_ "nozzle/runner/jinja/filter"
	"nozzle/runner/source"
	"nozzle/runner/value"
)

const largeSize = 100_000

// sizedInputs has n items in each container, and 100 bytes an item in each text.
func sizedInputs(b *testing.B, n int) inputs {
	words, numbers, records, pairs, addresses := &value.List{}, &value.List{}, &value.List{}, &value.List{}, &value.List{}
	mapping := value.NewDict(n)
	var text strings.Builder
	for i := range n {
		number := i * 7919 % n
		word := fmt.Sprint("node", number)
		words.Items, numbers.Items = append(words.Items, word), append(numbers.Items, number)
		records.Items = append(records.Items, value.DictOf("key", word, "value", number, "tags", value.NewList("a")))
		pairs.Items = append(pairs.Items, value.NewList(word, number))
		addresses.Items = append(addresses.Items, fmt.Sprintf("10.%d.%d.%d", number>>15, number>>7&255, number&127*2))
		mapping.Set(word, number)
		fmt.Fprintf(&text, "%-11s is a <b>Ready</b> worker of the cluster, and /var/lib/kubelet holds the pods that it has\n", word)
	}
	return inputs{value.DictOf("words", words, "numbers", numbers, "records", records, "pairs", pairs, "addresses", addresses,
		"mapping", mapping, "text", text.String(), "n", n, "certificate", lab.Read(b, "../../jinja/filter/testdata/ca.pem"))}
}

// largeUses has the uses of each plugin that needs arguments or a special input. Any other is given each input that it takes.
var largeUses = map[string][]string{
	"batch": {"words | batch(3)"}, "slice": {"words | slice(3)"}, "combine": {"mapping | combine(mapping)", "records | combine(recursive=true, list_merge='append')"},
	"difference": {"words | difference(words)", "records | difference(records)"}, "intersect": {"words | intersect(words)"},
	"union": {"words | union(numbers)"}, "symmetric_difference": {"words | symmetric_difference(numbers)"},
	"unique": {"words | unique", "records | unique"}, "sort": {"words | sort", "records | sort(attribute='value')"},
	"groupby": {"records | groupby('key')"}, "map": {"words | map('upper')", "records | map(attribute='key')", "words | map('regex_replace', '^node(.*)$', 'n\\\\1')"},
	"select": {"words | select('match', 'node1')", "words | select('in', mapping)"}, "reject": {"numbers | reject('odd')"},
	"selectattr": {"records | selectattr('value', 'gt', 5)"}, "rejectattr": {"records | rejectattr('key', 'eq', 'a')"},
	"extract": {"words | map('extract', mapping)"}, "replace": {"text | replace('Ready', 'Gone')"},
	"regex_replace": {"text | regex_replace('Ready', 'Gone')", "text | regex_replace('[0-9]+', 'N')", "text | regex_replace('\\\\s+', ' ')"},
	"regex_findall": {"text | regex_findall('node([0-9]+)')"}, "regex_search": {"text | regex_search('[xyz]{3}')"},
	"zip": {"words | zip(numbers)"}, "zip_longest": {"words | zip_longest(numbers)"}, "product": {"words | product([1, 2])"},
	"permutations": {"words | permutations(1)"}, "combinations": {"words | combinations(1)"},
	"subelements": {"records | subelements('tags')"}, "rekey_on_member": {"records | rekey_on_member('key')"},
	"json_query": {"records | json_query('[?value > `5`].key')", "records | json_query('sort_by(@, &key)')"},
	"from_json":  {"records | to_json | from_json"}, "from_yaml": {"mapping | to_json | from_yaml"}, "from_yaml_all": {"words | to_json | from_yaml_all"},
	"b64decode": {"text | b64encode | b64decode"}, "format": {"('%s' * n) | format(*words)"},
	"lists_mergeby": {"records | lists_mergeby(records, 'key')"}, "groupby_as_dict": {"records | groupby_as_dict('key')"},
	"dict_kv": {"words | map('dict_kv', 'name')"}, "ternary": {"words | ternary(1, 2)"}, "attr": {"mapping | attr('keys')"},
	"realpath": {"words | map('realpath')"}, "flatten": {"pairs | flatten"}, "split": {"text | split"},
	"to_datetime": {"(['2024-02-29 01:02:03'] * n) | map('to_datetime')"}, "strftime": {"(['%F %T'] * n) | map('strftime', 0)"},
	"issubset": {"words is issubset(words)"}, "issuperset": {"words is issuperset(words)"}, "truncate": {"text | truncate(n)"},
	"version": {"addresses | select('version', '10.1', '>')"}, "version_compare": {"addresses | select('version_compare', '10.1', '>')"},
	"log": {"range(1, n) | map('log')"}, "x509_certificate_info": {"([certificate] * (n // 100)) | map('x509_certificate_info')"},
	"same_file": {"(['.'] * n) | select('same_file', '.')"}, "is_same_file": {"(['.'] * n) | select('is_same_file', '.')"},
	"password_hash": {"'secret' | password_hash('sha512', 'salt')"},
	"subset":        {"words is subset(words)"}, "superset": {"words is superset(words)"}, "contains": {"words is contains('x')"},
	"validate":  {"records | ansible.utils.validate({'items': {'required': ['key']}})", "records is ansible.utils.validate({'type': 'array'})"},
	"keep_keys": {"records | keep_keys(['key'])"}, "remove_keys": {"records | remove_keys(['key'])"},
	"vaulted_file": {"(['/etc/passwd'] * n) | select('vaulted_file')"},
	"in":           {"'x' is in words"}, "eq": {"records is eq(records | list)"}, "match": {"text is match('.*x')"},
	"search": {"text is search('[xyz]{3}')"}, "regex": {"text is regex('^x', multiline=true)"},
}

// inputs is a jinja.Context with variables and nothing else.
type inputs struct{ *value.Dict }

func (in inputs) Var(name string) (any, bool, error) {
	v, ok := in.Get(name)
	return v, ok, nil
}

func (inputs) Lookup(string, []any, *value.Dict) ([]any, error) { return nil, errors.ErrUnsupported }
func (inputs) Load(string) (string, source.Position, error) {
	return "", source.Position{}, errors.ErrUnsupported
}
func (inputs) Behaviour() compat.Behaviour { return 0 }
func (inputs) Impure()                     {}
func (inputs) Warn(string)                 {}

func (in inputs) evaluate(text string) error {
	expression, err := jinja.ParseExpression(text, source.Position{})
	if err == nil {
		_, err = expression.Evaluate(in)
	}
	return err
}

// usesOf lists the expressions that drive a plugin, which joint puts after its input.
func usesOf(name, joint string, tiny inputs) (uses []string) {
	if listed := largeUses[name]; listed != nil {
		return listed
	}
	for _, names := range [][]string{{"text"}, {"addresses", "numbers", "records", "pairs", "mapping"}} {
		for _, arguments := range []string{"", "(%s)"} {
			i := slices.IndexFunc(names, func(input string) bool {
				return tiny.evaluate(input+joint+name+strings.ReplaceAll(arguments, "%s", input)) == nil
			})
			if i >= 0 {
				uses = append(uses, names[i]+joint+name+strings.ReplaceAll(arguments, "%s", names[i]))
				break
			}
		}
	}
	if uses != nil {
		return uses
	}
	// What takes only one small value is run once for each item.
	each := map[string]string{" | ": "map", " is ": "select"}[joint]
	for _, input := range []string{"numbers", "addresses"} {
		for _, arguments := range []string{"", ", 2", ", '10.0.0.0/8'", ", '10.1', '>'"} {
			use := fmt.Sprintf("%s | %s('%s'%s)", input, each, name, arguments)
			if tiny.evaluate(use) == nil {
				return []string{use}
			}
		}
	}
	return nil
}

// everyUse lists expressions that between them drive each filter and test, by names that Ansible knows too.
func everyUse(b *testing.B) (all []string) {
	tiny := sizedInputs(b, 3)
	for joint, names := range map[string][]string{" | ": jinja.FilterNames(), " is ": jinja.TestNames()} {
		for _, name := range names {
			if strings.ContainsAny(name, ".<=>") {
				continue
			}
			uses := usesOf(name, joint, tiny)
			if uses == nil {
				b.Errorf("%s takes none of the inputs: add it to largeUses", name)
			}
			full := name
			for _, collection := range []string{"community.general.", "community.crypto.", "ansible.utils."} {
				if slices.Contains(names, collection+name) {
					full = collection + name
				}
			}
			qualify := strings.NewReplacer(joint+name, joint+full, "('"+name+"'", "('"+full+"'")
			for _, use := range uses {
				all = append(all, qualify.Replace(use))
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
