package sys

import "testing"

func TestResolveMode(t *testing.T) {
	for _, c := range []struct {
		mode          any
		current, want uint32
		isDir         bool
	}{
		{nil, 0o100644, 0o644, false},
		{420, 0, 0o644, false},
		{"0644", 0, 0o644, false},
		{"1777", 0, 0o1777, true},
		{"0o750", 0, 0o750, false},
		{"u=rw,g=r,o=", 0o777, 0o640, false},
		{"a+X", 0o644, 0o644, false},
		{"a+X", 0o744, 0o755, false},
		{"go=rX", 0o700, 0o755, true},
		{"g=u-w", 0o700, 0o750, false},
		{"ug+s,o+t", 0o755, 0o7755, true},
		{"u=rw", 0o4755, 0o655, false},
		{"=rwx", 0, 0o777 &^ Umask(), false},
	} {
		if got, err := ResolveMode(c.mode, c.current, c.isDir); got != c.want || err != nil {
			t.Errorf("%v on %o: got %o, %v; want %o", c.mode, c.current, got, err, c.want)
		}
	}
	for _, bad := range []any{"", "0999", "u+q", "z=r", "oa=r", "u=r,,g=r", -1, 0o10000, 1.5, true} {
		if got, err := ResolveMode(bad, 0, false); err == nil {
			t.Errorf("%v gave %o", bad, got)
		}
	}
}

func FuzzResolveMode(f *testing.F) {
	f.Add("u=rwX,g-s+r,o=g", uint32(0o644))
	f.Fuzz(func(t *testing.T, mode string, current uint32) {
		if got, err := ResolveMode(mode, current, false); err == nil && got > permissionBits {
			t.Errorf("%q gave %o", mode, got)
		}
	})
}
