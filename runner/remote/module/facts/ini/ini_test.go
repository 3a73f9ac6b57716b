package ini

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("[DEFAULT]\na=1\n[s]\nb: 2\n  3\n# note\n")
	f.Fuzz(func(t *testing.T, text string) {
		unix, ok := Parse(text)
		if dos, dosOK := Parse(strings.ReplaceAll(text, "\n", "\r\n")); ok != dosOK || !reflect.DeepEqual(unix, dos) {
			t.Errorf("line ends matter: %v and %v", unix, dos)
		}
	})
}
