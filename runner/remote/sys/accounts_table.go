package sys

import (
	"iter"
	"os"
	"strconv"
	"strings"
	"sync"
)

// accountTable finds an entry's fields by nameColumn or idColumn.
type accountTable [idColumn + 1]map[string][]string

// accountCaches maps a path to a *FileCache of its table, since every result about a file names its owner and group.
var accountCaches sync.Map

// localTable is the file as it is now. One that cannot be read is empty.
func localTable(path string, width int) accountTable {
	cache, _ := accountCaches.LoadOrStore(path, &FileCache[accountTable]{})
	table, _ := cache.(*FileCache[accountTable]).Get([]string{path}, func() (accountTable, error) {
		text, err := os.ReadFile(path)
		table := accountTable{nameColumn: {}, idColumn: {}}
		for fields := range entries(string(text), width) {
			for _, column := range []int{nameColumn, idColumn} {
				if table[column][fields[column]] == nil {
					table[column][fields[column]] = fields
				}
			}
		}
		return table, err
	})
	return table
}

// ReadAccountEntries yields the four or more fields of each entry of /etc/passwd or /etc/group.
func ReadAccountEntries(path string) iter.Seq[[]string] {
	text, _ := os.ReadFile(path)
	return entries(string(text), 4)
}

// entries yields the fields of each line that is an account.
func entries(text string, width int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(text) {
			fields := strings.Split(strings.TrimSpace(line), ":")
			if len(fields) < width || strings.IndexAny(line, "#+-") == 0 {
				continue
			}
			if _, err := strconv.Atoi(fields[idColumn]); err == nil && !yield(fields) {
				return
			}
		}
	}
}
