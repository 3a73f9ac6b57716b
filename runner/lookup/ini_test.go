package lookup

import "testing"

func TestINIInterpolationOption(t *testing.T) {
	s := newScope(t)
	for name, test := range map[string]struct{ arguments, expected string }{
		"default":       {`'ini', 'dir', section='app', file='app.ini'`, `['/srv/100%']`},
		"keyword":       {`'ini', 'dir', section='app', file='app.ini', interpolation=false`, `['%(base)s/100%%']`},
		"inline option": {`'ini', 'loop section=app file=app.ini interpolation=false'`, `['%(loop)s']`},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := s.query(test.arguments); actual != test.expected {
				t.Errorf("expected %s, actual %s", test.expected, actual)
			}
		})
	}
}
