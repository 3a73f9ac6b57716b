package jmes

import (
	"strings"
	"testing"

	"nozzle/runner/value"
)

func members() any {
	data, _ := value.ParseJSON([]byte(`{"members": [
		{"name": "etcd2", "id": 18446744073709551615, "urls": ["b"], "lag": 0},
		{"name": "etcd1", "id": 7, "urls": ["a", "c"], "lag": 1.5}]}`))
	return data
}

func TestSearch(t *testing.T) {
	for query, want := range map[string]string{
		"members[?name==`etcd2`].id":                                         "[18446744073709551615]",
		"members[?id==`18446744073709551614`].name":                          "[]",
		"members[0].keys(@)":                                                 "['name', 'id', 'urls', 'lag']",
		"members[-1].{z: name, a: length(urls)}":                             "{'z': 'etcd1', 'a': 2}",
		"members[].urls[] | sort(@) | join('`', @)":                          "'a`b`c'",
		"members[?lag].name":                                                 "['etcd2', 'etcd1']",
		"members[?lag > `1` && !missing] | [0].*|[:2]":                       "['etcd1', 7]",
		"sort_by(members, &name)[::-1].name":                                 "['etcd2', 'etcd1']",
		"[max_by(members, &id).name, sum(members[].id), avg(members[].lag)]": "['etcd2', 18446744073709551622, 0.75]",
		"missing.deeper || `{\"a\": 1}`":                                     "{'a': 1}",
	} {
		if got, err := Search(query, members()); err != nil || value.Repr(got) != want {
			t.Errorf("%s: got %s, %v; want %s", query, value.Repr(got), err, want)
		}
	}
	for _, query := range []string{"a[", "nope(@)", "length(`1`)", "length()", "members[::0]", "`1` + `2`", "sort_by(members, &urls)", strings.Repeat("(", MaxQuerySize+1)} {
		if _, err := Search(query, members()); err == nil {
			t.Errorf("%.20s gave no error", query)
		}
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("members[?name==`etcd2` || id > `1`].{a: urls[::-1], b: to_string(@)} | sort_by(@, &b)[0].*")
	f.Fuzz(func(t *testing.T, query string) {
		data := members()
		if _, err := Search(query, data); err == nil && !value.Equal(data, members()) {
			t.Fatal("the data changed")
		}
	})
}
